# SHARDYARD_ROOT is set on the runners, to a directory that they all mount.
check:
  parallel:
    matrix:
      - TARGET: [lint, x86_64, aarch64]
  tags: ["$TARGET"]
  script:
    - exec ci/platform "$TARGET"
