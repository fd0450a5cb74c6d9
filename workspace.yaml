load_from:
  - python_module:
      module_name: hss_assets.definitions
      location_name: hss
