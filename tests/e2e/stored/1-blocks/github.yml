# shardyard:begin github-jobs --plan-job plan
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
jobs:
  stage_lint:
    name: ${{ matrix.name }}
    needs:
      - plan
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: lint-1
            command: shard-plan run --if-planned lint-1
    steps:
      - uses: actions/checkout@v4
      - run: |-
          export MODE=ci
          exec ${{ matrix.command }}
  stage_sim:
    name: ${{ matrix.name }}
    needs:
      - plan
      - stage_lint
    runs-on: vivado
    timeout-minutes: 135
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: sim-1
            command: shard-plan run --if-planned sim-1
          - name: sim-2
            command: shard-plan run --if-planned sim-2
    steps:
      - uses: actions/checkout@v4
      - run: |-
          export MODE=ci
          exec ${{ matrix.command }}
  report_default:
    name: report default
    needs:
      - plan
      - stage_lint
    if: "always()"
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: |-
          export MODE=ci
          timing-merge update || true
          timing-merge report --platform default --if-planned --format markdown >>"$GITHUB_STEP_SUMMARY" || true
          timing-merge report --platform default --if-planned
  report_fpga:
    name: report fpga
    needs:
      - plan
      - stage_sim
    if: "always()"
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: |-
          export MODE=ci
          timing-merge update || true
          timing-merge report --platform fpga --if-planned --format markdown >>"$GITHUB_STEP_SUMMARY" || true
          timing-merge report --platform fpga --if-planned
# shardyard:end
# shardyard:begin github-jobs --artifacts --plan-job plan
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
stage_lint:
  name: ${{ matrix.name }}
  needs:
    - plan
  runs-on: ubuntu-latest
  strategy:
    fail-fast: false
    matrix:
      include:
        - name: lint-1
          command: shard-plan run --if-planned lint-1
  steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with:
        name: shardyard-build
        path: shardyard-build
    - run: |-
        export SHARDYARD_BUILD_DIR=shardyard-build
        export MODE=ci
        exec ${{ matrix.command }}
    - if: "always()"
      uses: actions/upload-artifact@v4
      with:
        name: "shardyard-build-stage_lint-${{ strategy.job-index }}"
        path: shardyard-build
        overwrite: true
stage_sim:
  name: ${{ matrix.name }}
  needs:
    - plan
    - stage_lint
  runs-on: vivado
  timeout-minutes: 135
  strategy:
    fail-fast: false
    matrix:
      include:
        - name: sim-1
          command: shard-plan run --if-planned sim-1
        - name: sim-2
          command: shard-plan run --if-planned sim-2
  steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with:
        name: shardyard-build
        path: shardyard-build
    - run: |-
        export SHARDYARD_BUILD_DIR=shardyard-build
        export MODE=ci
        exec ${{ matrix.command }}
    - if: "always()"
      uses: actions/upload-artifact@v4
      with:
        name: "shardyard-build-stage_sim-${{ strategy.job-index }}"
        path: shardyard-build
        overwrite: true
report_default:
  name: report default
  needs:
    - plan
    - stage_lint
  if: "always()"
  runs-on: ubuntu-latest
  steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with:
        pattern: "shardyard-build*"
        merge-multiple: true
        path: shardyard-build
    - run: |-
        export SHARDYARD_BUILD_DIR=shardyard-build
        export MODE=ci
        timing-merge report --platform default --if-planned --format markdown >>"$GITHUB_STEP_SUMMARY" || true
        timing-merge report --platform default --if-planned
report_fpga:
  name: report fpga
  needs:
    - plan
    - stage_sim
  if: "always()"
  runs-on: ubuntu-latest
  steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with:
        pattern: "shardyard-build*"
        merge-multiple: true
        path: shardyard-build
    - run: |-
        export SHARDYARD_BUILD_DIR=shardyard-build
        export MODE=ci
        timing-merge report --platform fpga --if-planned --format markdown >>"$GITHUB_STEP_SUMMARY" || true
        timing-merge report --platform fpga --if-planned
# shardyard:end
# shardyard:begin github --stage sim
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
{"include":[{"name":"sim-1","shard":"sim-1","stage":"sim","platform":"fpga","agent":"vivado","needs":"","command":"shard-plan run --if-planned sim-1"},{"name":"sim-2","shard":"sim-2","stage":"sim","platform":"fpga","agent":"vivado","needs":"","command":"shard-plan run --if-planned sim-2"}]}
# shardyard:end
