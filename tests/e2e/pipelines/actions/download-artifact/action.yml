name: A stand-in for actions/download-artifact, over $ACTIONS_STORE
description: Takes a name, which must be there; or a pattern, with merge-multiple.
inputs:
  name: { default: "" }
  pattern: { default: "" }
  merge-multiple: { default: "false" }
  path: { required: true }
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        [ -n '${{ inputs.name }}' ] || ${{ inputs.merge-multiple }}
        mkdir -p '${{ inputs.path }}'
        for from in "$ACTIONS_STORE/artifacts/$GITHUB_RUN_ID"/${{ inputs.name }}${{ inputs.pattern }}; do
          cp -R "$from/." '${{ inputs.path }}'
        done
