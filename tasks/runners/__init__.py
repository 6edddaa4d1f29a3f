"""Where tasks are carried out: on threads of this machine, or on a Dask cluster."""
