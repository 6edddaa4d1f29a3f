"""Soil and vegetation classes as real-valued parameters, with the values of NLDAS-2's Noah 2.8."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

# m³/m³, m³/m³, m³/m³, 1, m, m/s. Class 14 is water.
SOIL_PROPERTIES = ("porosity", "field_capacity", "wilting_point", "b", "psi_sat", "k_sat")
SOIL_CLASSES = {
    1: ("sand", 0.395, 0.275, 0.023, 4.05, 0.0350, 1.7600e-4),
    2: ("loamy sand", 0.421, 0.317, 0.028, 4.26, 0.0363, 1.4078e-5),
    3: ("sandy loam", 0.434, 0.343, 0.047, 4.74, 0.1413, 5.2304e-6),
    4: ("silt loam", 0.476, 0.389, 0.084, 5.33, 0.7586, 2.8089e-6),
    5: ("silt", 0.476, 0.389, 0.084, 5.33, 0.7586, 2.8089e-6),
    6: ("loam", 0.439, 0.356, 0.066, 5.25, 0.3548, 3.3770e-6),
    7: ("sandy clay loam", 0.404, 0.337, 0.069, 6.77, 0.1349, 4.4518e-6),
    8: ("silty clay loam", 0.464, 0.406, 0.120, 8.72, 0.6166, 2.0348e-6),
    9: ("clay loam", 0.465, 0.403, 0.103, 8.17, 0.2630, 2.4464e-6),
    10: ("sandy clay", 0.406, 0.355, 0.100, 10.73, 0.0977, 7.2199e-6),
    11: ("silty clay", 0.468, 0.420, 0.126, 10.39, 0.3236, 1.3444e-6),
    12: ("clay", 0.457, 0.416, 0.135, 11.55, 0.4677, 9.7394e-7),
    13: ("organic", 0.464, 0.377, 0.069, 5.25, 0.3548, 3.3770e-6),
    15: ("bedrock", 0.200, 0.150, 0.012, 4.05, 0.0350, 1.4078e-5),
    16: ("other", 0.421, 0.317, 0.028, 4.26, 0.0363, 1.4078e-5),
}

# The University of Maryland's classes; s/m, W/m², 1, s/m, K. Class 0 is water.
VEGETATION_PROPERTIES = ("rsmin", "rgl", "hs", "rsmax", "topt")
VEGETATION_CLASSES = {
    1: ("evergreen needleleaf", 300, 30, 47.35, 5000, 298),
    2: ("evergreen broadleaf", 300, 30, 41.69, 5000, 298),
    3: ("deciduous needleleaf", 300, 30, 47.35, 5000, 298),
    4: ("deciduous broadleaf", 175, 30, 54.53, 5000, 298),
    5: ("mixed forest", 175, 30, 51.93, 5000, 298),
    6: ("woodland", 70, 65, 54.53, 5000, 298),
    7: ("wooded grassland", 70, 65, 54.53, 5000, 298),
    8: ("closed shrubland", 225, 100, 42.00, 5000, 298),
    9: ("open shrubland", 225, 100, 42.00, 5000, 298),
    10: ("grassland", 35, 100, 36.35, 5000, 298),
    11: ("cropland", 35, 100, 36.35, 5000, 298),
    12: ("bare", 400, 100, 42.00, 5000, 298),
    13: ("urban", 200, 100, 42.00, 5000, 298),
}

_TABLES: dict[str, tuple[tuple[str, ...], Mapping[int, tuple]]] = {
    "soil_class": (SOIL_PROPERTIES, SOIL_CLASSES),
    "vegetation_class": (VEGETATION_PROPERTIES, VEGETATION_CLASSES),
}


def expand_classes(parameters: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Replace `soil_class` and `vegetation_class` by the properties that they stand for.

    A property that is given keeps its value. A missing class gives missing properties. Raises `ValueError`
    for water and for a number that is no class.
    """
    expanded = {name: np.asarray(values, dtype=float) for name, values in parameters.items()}
    for column, (properties, table) in _TABLES.items():
        if column not in expanded:
            continue
        classes = expanded.pop(column)
        unknown = classes[~np.isin(classes, list(table)) & ~np.isnan(classes)]
        if unknown.size:
            known = ", ".join(f"{number} {row[0]}" for number, row in table.items())
            raise ValueError(f"{column} {unknown[0]:g} is not a land class; the classes are {known}")
        rows = np.full((max(table) + 1, len(properties)), np.nan)
        rows[list(table)] = [row[1:] for row in table.values()]
        looked_up = rows[np.nan_to_num(classes).astype(int)]
        for index, name in enumerate(properties):
            given = expanded.get(name, np.array(np.nan))
            expanded[name] = np.where(np.isnan(given), looked_up[..., index], given)
    return expanded
