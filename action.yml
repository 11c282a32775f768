name: cargo-runfiles
description: Install cargo-runfiles, and keep its cache of test results and compiled code from one job to the next
branding:
  icon: package
  color: orange

inputs:
  version:
    description: The version to install. By default it is the version of this action.
    default: ""
  sha256:
    description: The SHA-256 digest that the downloaded file must have. By default it is read from the release.
    default: ""
  releases:
    description: The address below which each release has its files, as in ADDRESS/v0.1.0/FILE. By default it is that of this action's repository.
    default: ""
  cache:
    description: '`save` restores the cache folder and saves it after a successful job. `restore` only restores it. `none` does neither.'
    default: save
  key:
    description: More text for the name of the saved folder. Each job, and each entry of a matrix, already has a name of its own.
    default: ""
  keep-jobs:
    description: The saved folder keeps what this job and this many earlier jobs have used.
    default: "5"
  remote-cache:
    description: The address of a remote cache, as for `--remote-cache`
    default: ""
  remote-upload:
    description: '`true` to send results and compiled code to the remote cache'
    default: ""
  remote-executor:
    description: The address of a cluster, as for `--remote-executor`
    default: ""
  remote-instance:
    description: The server's instance name
    default: ""
  remote-header:
    description: Headers for the server, one NAME=VALUE on each line. Take them from a secret.
    default: ""

runs:
  using: composite
  steps:
    - name: Install cargo-runfiles
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"
      env:
        VERSION: ${{ inputs.version }}
        SHA256: ${{ inputs.sha256 }}
        RELEASES: ${{ inputs.releases }}
        REPOSITORY: ${{ github.action_repository }}
    - name: Allow user namespaces
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/allow-namespaces.sh"
    - name: Set the job's variables
      id: configure
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/configure.sh"
      env:
        CACHE: ${{ inputs.cache }}
        KEY: ${{ inputs.key }}
        MATRIX: ${{ toJSON(matrix) }}
        REMOTE_CACHE: ${{ inputs.remote-cache }}
        REMOTE_UPLOAD: ${{ inputs.remote-upload }}
        REMOTE_EXECUTOR: ${{ inputs.remote-executor }}
        REMOTE_INSTANCE: ${{ inputs.remote-instance }}
        REMOTE_HEADER: ${{ inputs.remote-header }}
    # The paths come from variables, as the outputs of a step may be gone by the time that the folder is saved.
    - name: Restore the cache folder, and save it after the job
      if: inputs.cache == 'save'
      uses: actions/cache@v4
      with:
        path: |
          ${{ env.CARGO_RUNFILES_CACHE_DIR }}
          ${{ env.CARGO_HOME || '~/.cargo' }}/registry/index
          ${{ env.CARGO_HOME || '~/.cargo' }}/registry/cache
          ${{ env.CARGO_HOME || '~/.cargo' }}/git/db
        key: ${{ steps.configure.outputs.prefix }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.configure.outputs.prefix }}
    - name: Restore the cache folder
      if: inputs.cache == 'restore'
      uses: actions/cache/restore@v4
      with:
        path: |
          ${{ env.CARGO_RUNFILES_CACHE_DIR }}
          ${{ env.CARGO_HOME || '~/.cargo' }}/registry/index
          ${{ env.CARGO_HOME || '~/.cargo' }}/registry/cache
          ${{ env.CARGO_HOME || '~/.cargo' }}/git/db
        key: ${{ steps.configure.outputs.prefix }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.configure.outputs.prefix }}
    - name: Trim the cache folder
      if: inputs.cache == 'save'
      shell: bash
      run: cargo-runfiles clean --keep-jobs "$KEEP_JOBS"
      env:
        KEEP_JOBS: ${{ inputs.keep-jobs }}
