name: ci
on: [push, pull_request]

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with: { path: timings.json, key: "timings-${{ github.run_id }}", restore-keys: timings- }
      - id: plan
        run: |
          shard-plan make --timings timings.json
          matrix=$(shard-plan matrix --format github)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with: { name: build-plan, path: shardyard-build, overwrite: true }

  test:
    needs: plan
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.agent }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { name: build-plan, path: shardyard-build }
      - run: exec ${{ matrix.command }}
      - if: always()
        uses: actions/upload-artifact@v4
        with: { name: "build-${{ matrix.shard }}", path: shardyard-build, overwrite: true }

  report:
    needs: test
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: { pattern: build-*, merge-multiple: true, path: shardyard-build }
      - uses: actions/cache/restore@v4
        with: { path: timings.json, key: "timings-${{ github.run_id }}", restore-keys: timings- }
      - run: timing-merge update --timings timings.json
      - uses: actions/cache/save@v4
        with: { path: timings.json, key: "timings-${{ github.run_id }}-${{ github.run_attempt }}" }
      - if: always()
        run: timing-merge report --format markdown >>"$GITHUB_STEP_SUMMARY"
