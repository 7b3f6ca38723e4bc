"""The benchmark's official prediction directory."""
