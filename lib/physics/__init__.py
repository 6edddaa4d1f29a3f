"""Process models: SAC-SMA, snow, potential evaporation and SEBS."""
