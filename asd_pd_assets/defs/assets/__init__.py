"""The asset definitions. Each module has factories, which `defs.asset_graph` calls in dependency order."""
