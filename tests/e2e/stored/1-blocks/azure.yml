# shardyard:begin azure-jobs --plan-job plan
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
jobs:
  - job: stage_lint
    displayName: lint
    dependsOn:
      - plan
    timeoutInMinutes: "0"
    strategy:
      matrix:
        lint_1:
          shardCommand: shard-plan run --if-planned lint-1
    steps:
      - bash: |-
          set -e
          export MODE=ci
          exec $(shardCommand)
  - job: stage_sim
    displayName: sim
    dependsOn:
      - plan
      - stage_lint
    pool: vivado
    timeoutInMinutes: "135"
    strategy:
      matrix:
        sim_1:
          shardCommand: shard-plan run --if-planned sim-1
        sim_2:
          shardCommand: shard-plan run --if-planned sim-2
    steps:
      - bash: |-
          set -e
          export MODE=ci
          exec $(shardCommand)
  - job: report_default
    displayName: report default
    dependsOn:
      - plan
      - stage_lint
    condition: "always()"
    steps:
      - bash: |-
          set -e
          export MODE=ci
          timing-merge update || true
          timing-merge report --platform default --if-planned --format markdown >"$AGENT_TEMPDIRECTORY/report_default.md" || true
          printf '#%s\n' "#vso[task.uploadsummary]$AGENT_TEMPDIRECTORY/report_default.md" || true
          timing-merge report --platform default --if-planned
  - job: report_fpga
    displayName: report fpga
    dependsOn:
      - plan
      - stage_sim
    condition: "always()"
    steps:
      - bash: |-
          set -e
          export MODE=ci
          timing-merge update || true
          timing-merge report --platform fpga --if-planned --format markdown >"$AGENT_TEMPDIRECTORY/report_fpga.md" || true
          printf '#%s\n' "#vso[task.uploadsummary]$AGENT_TEMPDIRECTORY/report_fpga.md" || true
          timing-merge report --platform fpga --if-planned
# shardyard:end
# shardyard:begin azure-jobs --artifacts --plan-job plan
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
- job: stage_lint
  displayName: lint
  dependsOn:
    - plan
  timeoutInMinutes: "0"
  workspace:
    clean: all
  strategy:
    matrix:
      lint_1:
        shardCommand: shard-plan run --if-planned lint-1
  steps:
    - download: current
      patterns: "shardyard-build/**"
    - bash: |-
        set -e
        mkdir -p shardyard-build
        cp -R "$PIPELINE_WORKSPACE"/shardyard-build/. shardyard-build
    - bash: |-
        set -e
        export SHARDYARD_BUILD_DIR=shardyard-build
        export MODE=ci
        exec $(shardCommand)
    - publish: shardyard-build
      artifact: "shardyard-build-$(System.JobAttempt)-stage_lint-$(System.JobPositionInPhase)"
      condition: "always()"
- job: stage_sim
  displayName: sim
  dependsOn:
    - plan
    - stage_lint
  pool: vivado
  timeoutInMinutes: "135"
  workspace:
    clean: all
  strategy:
    matrix:
      sim_1:
        shardCommand: shard-plan run --if-planned sim-1
      sim_2:
        shardCommand: shard-plan run --if-planned sim-2
  steps:
    - download: current
      patterns: "shardyard-build/**"
    - bash: |-
        set -e
        mkdir -p shardyard-build
        cp -R "$PIPELINE_WORKSPACE"/shardyard-build/. shardyard-build
    - bash: |-
        set -e
        export SHARDYARD_BUILD_DIR=shardyard-build
        export MODE=ci
        exec $(shardCommand)
    - publish: shardyard-build
      artifact: "shardyard-build-$(System.JobAttempt)-stage_sim-$(System.JobPositionInPhase)"
      condition: "always()"
- job: report_default
  displayName: report default
  dependsOn:
    - plan
    - stage_lint
  condition: "always()"
  workspace:
    clean: all
  steps:
    - download: current
      patterns: "shardyard-build*/**"
    - bash: |-
        set -e
        mkdir -p shardyard-build
        cp -R "$PIPELINE_WORKSPACE"/shardyard-build*/. shardyard-build
    - bash: |-
        set -e
        export SHARDYARD_BUILD_DIR=shardyard-build
        export MODE=ci
        timing-merge report --platform default --if-planned --format markdown >"$AGENT_TEMPDIRECTORY/report_default.md" || true
        printf '#%s\n' "#vso[task.uploadsummary]$AGENT_TEMPDIRECTORY/report_default.md" || true
        timing-merge report --platform default --if-planned
- job: report_fpga
  displayName: report fpga
  dependsOn:
    - plan
    - stage_sim
  condition: "always()"
  workspace:
    clean: all
  steps:
    - download: current
      patterns: "shardyard-build*/**"
    - bash: |-
        set -e
        mkdir -p shardyard-build
        cp -R "$PIPELINE_WORKSPACE"/shardyard-build*/. shardyard-build
    - bash: |-
        set -e
        export SHARDYARD_BUILD_DIR=shardyard-build
        export MODE=ci
        timing-merge report --platform fpga --if-planned --format markdown >"$AGENT_TEMPDIRECTORY/report_fpga.md" || true
        printf '#%s\n' "#vso[task.uploadsummary]$AGENT_TEMPDIRECTORY/report_fpga.md" || true
        timing-merge report --platform fpga --if-planned
# shardyard:end
# shardyard:begin azure --stage sim
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
{"sim_1":{"shard":"sim-1","shardAgent":"vivado","shardCommand":"shard-plan run --if-planned sim-1","shardNeeds":"","shardPlatform":"fpga","shardStage":"sim"},"sim_2":{"shard":"sim-2","shardAgent":"vivado","shardCommand":"shard-plan run --if-planned sim-2","shardNeeds":"","shardPlatform":"fpga","shardStage":"sim"}}
# shardyard:end
