"""Geodesy from the textbook, on WGS 84, to check PROJ's use against."""

from math import asin, atan, atan2, cos, cosh, degrees, exp, pi, radians, sin, sinh, sqrt

import numpy as np

A, F = 6378137.0, 1 / 298.257223563


def from_utm(zone, easting, northing):
    """Longitude and latitude by Krüger's series, north of the equator or with a negative northing."""
    n = F / (2 - F)
    radius = 0.9996 * A / (1 + n) * (1 + n**2 / 4 + n**4 / 64)
    betas = (n / 2 - 2 * n**2 / 3 + 37 * n**3 / 96, n**2 / 48 + n**3 / 15, 17 * n**3 / 480)
    deltas = (2 * n - 2 * n**2 / 3 - 2 * n**3, 7 * n**2 / 3 - 8 * n**3 / 5, 56 * n**3 / 15)
    xi, eta = northing / radius, (easting - 500_000) / radius
    xi_ = xi - sum(b * sin(2 * j * xi) * cosh(2 * j * eta) for j, b in enumerate(betas, 1))
    eta_ = eta - sum(b * cos(2 * j * xi) * sinh(2 * j * eta) for j, b in enumerate(betas, 1))
    chi = asin(sin(xi_) / cosh(eta_))
    latitude = chi + sum(d * sin(2 * j * chi) for j, d in enumerate(deltas, 1))
    return 6 * zone - 183 + degrees(atan2(sinh(eta_), cos(xi_))), degrees(latitude)


def from_web_mercator(x, y):
    return degrees(x / A), degrees(2 * atan(exp(y / A)) - pi / 2)


def ecef(longitude, latitude, height):
    lon, lat, e2 = radians(longitude), radians(latitude), F * (2 - F)
    normal = A / sqrt(1 - e2 * sin(lat) ** 2)
    across = (normal + height) * cos(lat)
    return np.array([across * cos(lon), across * sin(lon), (normal * (1 - e2) + height) * sin(lat)])


def east_north_up(points, longitude, latitude, height):
    lon, lat = radians(longitude), radians(latitude)
    east, up = (-sin(lon), cos(lon), 0), (cos(lat) * cos(lon), cos(lat) * sin(lon), sin(lat))
    return (points - ecef(longitude, latitude, height)) @ np.array([east, np.cross(up, east), up]).T
