# shardyard:begin buildkite --plan-job plan
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
steps:
  - label: lint-1
    key: lint_1
    depends_on:
      - plan
    command: |-
      export MODE=ci
      shard-plan run --if-planned lint-1
  - label: sim-1
    key: sim_1
    depends_on:
      - plan
      - lint_1
    agents:
      queue: vivado
    command: |-
      export MODE=ci
      shard-plan run --if-planned sim-1
  - label: sim-2
    key: sim_2
    depends_on:
      - plan
      - lint_1
    agents:
      queue: vivado
    command: |-
      export MODE=ci
      shard-plan run --if-planned sim-2
  - label: report default
    key: report_default
    depends_on:
      - plan
      - lint_1
    allow_dependency_failure: true
    command: |-
      export MODE=ci
      timing-merge update || true
      timing-merge report --platform default --if-planned --format markdown | buildkite-agent annotate --context report_default || true
      timing-merge report --platform default --if-planned
  - label: report fpga
    key: report_fpga
    depends_on:
      - plan
      - sim_1
      - sim_2
    allow_dependency_failure: true
    command: |-
      export MODE=ci
      timing-merge update || true
      timing-merge report --platform fpga --if-planned --format markdown | buildkite-agent annotate --context report_fpga || true
      timing-merge report --platform fpga --if-planned
# shardyard:end
# shardyard:begin buildkite --artifacts --plan-job plan
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
- label: lint-1
  key: lint_1
  depends_on:
    - plan
  command: |-
    buildkite-agent artifact download 'shardyard-build/*' . --step plan || true
    export SHARDYARD_BUILD_DIR=shardyard-build
    export MODE=ci
    shard-plan run --if-planned lint-1
  artifact_paths: "shardyard-build/**/*"
- label: sim-1
  key: sim_1
  depends_on:
    - plan
    - lint_1
  agents:
    queue: vivado
  command: |-
    buildkite-agent artifact download 'shardyard-build/*' . --step plan || true
    export SHARDYARD_BUILD_DIR=shardyard-build
    export MODE=ci
    shard-plan run --if-planned sim-1
  artifact_paths: "shardyard-build/**/*"
- label: sim-2
  key: sim_2
  depends_on:
    - plan
    - lint_1
  agents:
    queue: vivado
  command: |-
    buildkite-agent artifact download 'shardyard-build/*' . --step plan || true
    export SHARDYARD_BUILD_DIR=shardyard-build
    export MODE=ci
    shard-plan run --if-planned sim-2
  artifact_paths: "shardyard-build/**/*"
- label: report default
  key: report_default
  depends_on:
    - plan
    - lint_1
  allow_dependency_failure: true
  command: |-
    buildkite-agent artifact download 'shardyard-build/*' . --step plan || true
    buildkite-agent artifact download 'shardyard-build/*' . --step lint_1 || true
    export SHARDYARD_BUILD_DIR=shardyard-build
    export MODE=ci
    timing-merge report --platform default --if-planned --format markdown | buildkite-agent annotate --context report_default || true
    timing-merge report --platform default --if-planned
- label: report fpga
  key: report_fpga
  depends_on:
    - plan
    - sim_1
    - sim_2
  allow_dependency_failure: true
  command: |-
    buildkite-agent artifact download 'shardyard-build/*' . --step plan || true
    buildkite-agent artifact download 'shardyard-build/*' . --step sim_1 || true
    buildkite-agent artifact download 'shardyard-build/*' . --step sim_2 || true
    export SHARDYARD_BUILD_DIR=shardyard-build
    export MODE=ci
    timing-merge report --platform fpga --if-planned --format markdown | buildkite-agent annotate --context report_fpga || true
    timing-merge report --platform fpga --if-planned
# shardyard:end
