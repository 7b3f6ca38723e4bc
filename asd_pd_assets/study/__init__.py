"""The study's configuration: study.toml, its sections and its migrations."""
