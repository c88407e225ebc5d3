# shardyard:begin gitlab --plan-job plan
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
lint-1:
  stage: test
  needs:
    - plan
  script:
    - "export MODE=ci"
    - shard-plan run --if-planned lint-1
sim-1:
  stage: test
  needs:
    - plan
    - lint-1
  tags:
    - vivado
  timeout: "135 minutes"
  script:
    - "export MODE=ci"
    - shard-plan run --if-planned sim-1
sim-2:
  stage: test
  needs:
    - plan
    - lint-1
  tags:
    - vivado
  timeout: "135 minutes"
  script:
    - "export MODE=ci"
    - shard-plan run --if-planned sim-2
report default:
  stage: ".post"
  needs:
    - plan
    - lint-1
  when: always
  script:
    - "export MODE=ci"
    - "timing-merge update || true"
    - "timing-merge report --platform default --if-planned --format junit >report_default.xml || true"
    - timing-merge report --platform default --if-planned
  artifacts:
    when: always
    reports:
      junit: report_default.xml
report fpga:
  stage: ".post"
  needs:
    - plan
    - sim-1
    - sim-2
  when: always
  script:
    - "export MODE=ci"
    - "timing-merge update || true"
    - "timing-merge report --platform fpga --if-planned --format junit >report_fpga.xml || true"
    - timing-merge report --platform fpga --if-planned
  artifacts:
    when: always
    reports:
      junit: report_fpga.xml
# shardyard:end
# shardyard:begin gitlab --artifacts --plan-job plan
# Written by `shard-plan check --fix`. To change it, edit shardyard.toml.
# lint: a step on default (b0101f73)
# sim: 2 shards on fpga, after lint (6ff5ade4)
lint-1:
  stage: test
  needs:
    - plan
  script:
    - "export SHARDYARD_BUILD_DIR=shardyard-build"
    - "export MODE=ci"
    - shard-plan run --if-planned lint-1
  artifacts:
    when: always
    paths:
      - shardyard-build
sim-1:
  stage: test
  needs:
    - plan
    - lint-1
  tags:
    - vivado
  timeout: "135 minutes"
  script:
    - "export SHARDYARD_BUILD_DIR=shardyard-build"
    - "export MODE=ci"
    - shard-plan run --if-planned sim-1
  artifacts:
    when: always
    paths:
      - shardyard-build
sim-2:
  stage: test
  needs:
    - plan
    - lint-1
  tags:
    - vivado
  timeout: "135 minutes"
  script:
    - "export SHARDYARD_BUILD_DIR=shardyard-build"
    - "export MODE=ci"
    - shard-plan run --if-planned sim-2
  artifacts:
    when: always
    paths:
      - shardyard-build
report default:
  stage: ".post"
  needs:
    - plan
    - lint-1
  when: always
  script:
    - "export SHARDYARD_BUILD_DIR=shardyard-build"
    - "export MODE=ci"
    - "timing-merge report --platform default --if-planned --format junit >report_default.xml || true"
    - timing-merge report --platform default --if-planned
  artifacts:
    when: always
    reports:
      junit: report_default.xml
report fpga:
  stage: ".post"
  needs:
    - plan
    - sim-1
    - sim-2
  when: always
  script:
    - "export SHARDYARD_BUILD_DIR=shardyard-build"
    - "export MODE=ci"
    - "timing-merge report --platform fpga --if-planned --format junit >report_fpga.xml || true"
    - timing-merge report --platform fpga --if-planned
  artifacts:
    when: always
    reports:
      junit: report_fpga.xml
# shardyard:end
