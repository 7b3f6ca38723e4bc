load_from:
  - python_module: asd_pd_assets.definitions
