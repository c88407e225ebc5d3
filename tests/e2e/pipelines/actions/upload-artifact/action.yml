name: A stand-in for actions/upload-artifact, over $ACTIONS_STORE
description: Takes one directory, and on further lines `!PATH` to leave out.
inputs:
  name: { required: true }
  path: { required: true }
  overwrite: { default: "false" }
  include-hidden-files: { default: "false" }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        PATHS: ${{ inputs.path }}
      run: |
        to=$ACTIONS_STORE/artifacts/$GITHUB_RUN_ID/$NAME
        if ${{ inputs.overwrite }}; then rm -rf "$to"; fi
        mkdir -p "${to%/*}"
        mkdir "$to"
        { read -r dir; cp -RL "$dir/." "$to"; while read -r left; do rm -rf "$to/${left#"!$dir/"}"; done; } <<<"$PATHS"
        ${{ inputs.include-hidden-files }} || find "$to" -name '.*' -prune -exec rm -rf {} +
        # An artifact has neither modes nor empty directories.
        find "$to" -type f -exec chmod 644 {} +
        find "$to" -mindepth 1 -type d -empty -delete
