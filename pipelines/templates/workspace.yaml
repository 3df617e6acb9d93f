# For `dagster dev`. `dagster asset materialize` does not read this file; it needs
#   export DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME=winnowrec.pipelines.definitions
load_from:
  - python_module:
      module_name: winnowrec.pipelines.definitions
      working_directory: .
