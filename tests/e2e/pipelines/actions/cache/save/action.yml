name: A stand-in for actions/cache/save, over $ACTIONS_STORE
description: An entry belongs to the ref that saved it, and never changes.
inputs:
  path: { required: true }
  key: { required: true }
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        scope=$ACTIONS_STORE/cache/$GITHUB_REF
        mkdir -p "$scope"
        if [ -e "$scope/${{ inputs.key }}" ]; then echo "the key is taken, so nothing is saved"; exit; fi
        tar -cf "$scope/${{ inputs.key }}" '${{ inputs.path }}'
        echo '${{ inputs.key }}' >>"$scope/.keys"
