"""One test program, with a target for each execution environment."""

def _variant(ctx):
    harness, program = ctx.file._harness, ctx.file.program
    command = "#!/bin/sh\nexec ./{} {} {}\n".format(harness.short_path, ctx.attr.exec_env, program.short_path)
    ctx.actions.write(ctx.outputs.executable, command, is_executable = True)
    return DefaultInfo(runfiles = ctx.runfiles([harness, program]))

_variant_test = rule(
    implementation = _variant,
    test = True,
    attrs = {
        "exec_env": attr.string(),
        "program": attr.label(allow_single_file = True),
        "_harness": attr.label(default = "//:harness", allow_single_file = True),
    },
)

def chip_test(name, envs, broken = []):
    """Makes `<name>_<env>` for each of `envs`, tagged with its environment."""
    for env in envs:
        _variant_test(
            name = "{}_{}".format(name, env),
            exec_env = env,
            program = name + ".test",
            size = "small",
            tags = [env] + (["broken"] if env in broken else []),
        )
