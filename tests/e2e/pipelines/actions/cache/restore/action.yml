name: A stand-in for actions/cache/restore, over $ACTIONS_STORE
description: Looks in this ref's scope, then the base's, then the default branch's; for the key, then for the newest with a prefix.
inputs:
  path: { required: true }
  key: { required: true }
  restore-keys: { default: "" }
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        for ref in "$GITHUB_REF" "refs/heads/$GITHUB_BASE_REF" refs/heads/${{ github.event.repository.default_branch }}; do
          scope=$ACTIONS_STORE/cache/$ref
          [ -e "$scope/.keys" ] || continue
          for pattern in '${{ inputs.key }}$' ${{ inputs.key }} ${{ inputs.restore-keys }}; do
            key=$(grep "^$pattern" "$scope/.keys" | tail -n 1) || continue
            exec tar -xf "$scope/$key" '${{ inputs.path }}'
          done
        done
