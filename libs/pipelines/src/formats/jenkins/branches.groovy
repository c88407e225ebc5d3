def sy_branches = [:]
def sy_running = [:]
def sy_failed = [:]
def sy_await = { sy_stages ->
    if (sy_stages.any { sy_running[it] }) {
        waitUntil(quiet: true) { sy_stages.every { !sy_running[it] } }
    }
}
def sy_attempt = { sy_body ->
    catchError(buildResult: 'FAILURE', stageResult: 'FAILURE', catchInterruptions: false) { sy_body() }
}
// Only a script that is already on a node can ask without taking one.
def sy_isCancelled = { sy_platform ->
    env.NODE_NAME && sh(script: sy_joinBuild + 'shard-plan cancel --check --platform ' + sy_platform, returnStatus: true) == 80
}
def sy_job = { sy_name, sy_group, sy_platform, sy_label, sy_needs, sy_kind, sy_command ->
    sy_running[sy_group] = (sy_running[sy_group] ?: 0) + 1
    sy_branches[sy_name] = {
        def sy_passed = false
        try {
            sy_await(sy_needs)
            stage(sy_name) {
                if (sy_kind != 'always' && sy_needs.any { sy_failed[it] }) {
                    echo 'Skipped: a stage that it needs did not pass'
                } else if (sy_isCancelled(sy_platform)) {
                    echo 'Skipped: cancelled'
                } else {
                    sy_attempt {
                        node(sy_label) {
                            sy_enter(sy_kind != 'plain')
                            try {
                                sh(sy_shell + sy_joinBuild + sy_takeCommit + sy_prepare + sy_command)
                            } finally {
                                sy_leave(sy_name)
                            }
                        }
                        sy_passed = true
                    }
                }
            }
        } finally {
            sy_failed[sy_group] = sy_failed[sy_group] || !sy_passed
            sy_running[sy_group] = sy_running[sy_group] - 1
        }
    }
}
// Each line is: name | stage | platform | label | needs | kind | command
def sy_jobs = { sy_table ->
    sy_table.trim().tokenize('\n').each { sy_line ->
        def sy_row = sy_line.tokenize('|').collect { it.trim() }
        sy_job(sy_row[0], sy_row[1], sy_row[2], sy_labels[sy_row[3]], sy_row[4].tokenize(' '), sy_row[5], sy_row[6])
    }
}
def sy_report = { sy_name, sy_label, sy_needs, sy_dir, sy_script ->
    sy_branches[sy_name] = {
        sy_await(sy_needs.tokenize(' '))
        stage(sy_name) {
            sy_attempt {
                node(sy_label) {
                    sy_enter(true)
                    try {
                        sh(sy_shell + sy_script)
                    } finally {
                        archiveArtifacts(artifacts: sy_dir + '/**', allowEmptyArchive: true)
                        junit(testResults: sy_dir + '/junit.xml', allowEmptyResults: true, skipMarkingBuildUnstable: true)
                    }
                }
            }
        }
    }
}
def sy_learn = { sy_name, sy_label, sy_needs, sy_script ->
    sy_branches[sy_name] = {
        sy_await(sy_needs.tokenize(' '))
        stage(sy_name) {
            catchError(buildResult: 'SUCCESS', stageResult: 'UNSTABLE', catchInterruptions: false) {
                sy_withHistory(sy_label) { sh(sy_shell + sy_script) }
            }
        }
    }
}
