// Runs a scripted pipeline with stand-ins for Jenkins's steps, and prints each stage's result.
// Usage: groovy jenkins.groovy JENKINSFILE [CHECKOUT]. It works in ./home.
// As in Jenkins, branches take turns: one runs until it waits in a step.
import java.util.concurrent.locks.ReentrantLock

def turn = new ReentrantLock(true)
def here = [directory: new InheritableThreadLocal(), stage: new ThreadLocal()]
def home = new File('.').canonicalFile
def directory = { here.directory.get() ?: home }
def waiting = { body -> turn.unlock(); try { body() } finally { turn.lock() } }
def within = { name, value, body ->
    def before = here[name].get()
    here[name].set(value)
    try { body() } finally { here[name].set(before) }
}
def shell = { String text, Appendable out = System.err ->
    def file = File.createTempFile('step', '.sh', new File(home, 'home'))
    file.setText(text, 'UTF-8')
    def interpreter = text.startsWith('#!') ? text.readLines()[0].drop(2).tokenize() : ['sh', '-e']
    def process = new ProcessBuilder(interpreter + file.path).directory(directory()).start()
    waiting { process.waitForProcessOutput(out, (Appendable) System.err); process.exitValue() }
}
def must = { text -> assert shell(text) == 0 }
def outputOf = { text -> def out = new StringBuilder(); assert shell(text, out) == 0; out.toString() }
def copyCheckout = args.length > 1 ? "cp -R '${new File(args[1]).canonicalPath}'/. ." : "cp '$home'/*.toml '$home'/*.sh ."
def failures = []

def steps = new Binding(
    env: [NODE_NAME: 'built-in'],
    scm: 'scm',
    echo: { println "${here.stage.get()}: $it" },
    unstable: { println "${here.stage.get()}: unstable" },
    error: { assert false: it },
    checkout: { must(copyCheckout) },
    sh: { it instanceof Map ? (it.returnStatus ? shell : outputOf)(it.script) : must(it) },
    stage: { name, body -> within('stage', name, body) },
    node: { Object... arguments ->
        def (label, body) = [arguments.length > 1 ? arguments[0] : '', arguments[-1]]
        println "${here.stage.get()}: on '$label'"
        within('directory', java.nio.file.Files.createTempDirectory(new File(home, 'home').toPath(), 'node').toFile(), body)
    },
    dir: { name, body -> within('directory', new File(directory(), name), body) },
    deleteDir: { directory().deleteDir() },
    stash: { must("tar -cf '$home/home/${it.name}.tar' ${it.excludes ? '--exclude ' + (it.excludes - '/**') : ''} ${it.includes - '/**'}") },
    unstash: { must("tar -xf '$home/home/${it}.tar'") },
    archiveArtifacts: { println "${here.stage.get()}: archived ${outputOf("find ${it.artifacts - '/**'} -type f | sort | xargs")}" },
    junit: { println "${here.stage.get()}: junit has ${outputOf("cat ${it.testResults} | grep -o '<testcase' | wc -l")}" },
    waitUntil: { options, body -> while (!body()) waiting { sleep 20 } },
    catchError: { options, body ->
        try {
            body()
            println "${here.stage.get()}: passed"
        } catch (AssertionError failure) {
            println "${here.stage.get()}: failed"
            if (options.buildResult == 'FAILURE') failures << failure
        }
    },
    parallel: { branches ->
        // Last first, so that only waiting can give the right order.
        def threads = branches.values().toList().reverse().collect { branch ->
            Thread.start {
                turn.lock()
                try { branch() } catch (Throwable error) { error.printStackTrace(); System.exit(2) } finally { turn.unlock() }
            }
        }
        waiting { threads*.join() }
    },
)
steps.load = { new GroovyShell(steps).evaluate(new File(directory(), it).getText('UTF-8')) }
turn.lock()
new GroovyShell(steps).evaluate(new File(args[0]).getText('UTF-8'))
System.exit(failures ? 1 : 0)
