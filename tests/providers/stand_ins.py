"""Loopback servers that answer as Giovanni, Earthdata Login, AWDB, USCRN, ARM Live and the USGS do.

Everything that they serve is synthetic.
"""

import base64
import json
import re
import threading
from datetime import date, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from providers.grids import arm_file, static_maps
from scipy.signal import lfilter

HOUR = np.timedelta64(1, "h")
FIRST, LAST = np.datetime64("2009-01-01T00"), np.datetime64("2012-01-02T00")
TOKEN, NEW_TOKEN, PASSWORD, ARM_TOKEN = "first-s3cret", "second-s3cret", "pass-s3cret", "arm/s3cret+1"
LOGIN_PAGE = b"<!DOCTYPE html><html><title>Earthdata Login</title></html>"
WATER = (27.0625, -90.0625)
INCHES = (-2, -4, -8, -20, -40)


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    headers: tuple = ()
    sent: int | None = None
    """Hang up after this many bytes of the announced body."""


def place_of(number):
    return 33.03 + number % 97 * 0.13, -100.03 + number % 89 * 0.13


@cache
def world(latitude, longitude):
    """Hourly weather and soil moisture from FIRST to LAST, the same throughout an NLDAS cell."""
    random = np.random.default_rng([int(latitude * 8), int(-longitude * 8)])
    hours = np.arange((LAST - FIRST) // HOUR + 1)
    sun = np.maximum(np.cos(2 * np.pi * (hours - 0.5 + int(longitude * 8) / 120 - 12) / 24), 0)
    season = -np.cos(2 * np.pi * hours / 8766)
    rain = np.round(
        np.repeat(random.random(len(hours)) < 0.04, 4)[: len(hours)] * random.exponential(2.54, len(hours)), 1
    )
    wet = [lfilter([1 / days / 24], [1, 1 / days / 24 - 1], rain) for days in (8, 40)]
    return {
        "Tair": 290 + 8 * season + 5 * sun,
        "Qair": 0.006 + 0.002 * season,
        "PSurf": 97_000 + 200 * np.sin(hours / 50),
        "Wind_E": np.full(len(hours), 3.0),
        "Wind_N": np.full(len(hours), -4.0),
        "SWdown": sun * (650 + 200 * season),
        "LWdown": 320 + 30 * season,
        "Rainf": rain,
        "top": np.minimum(0.15 + 0.3 * wet[0] - 0.03 * season, 0.45),
        "deep": np.minimum(0.2 + 0.25 * wet[1] - 0.02 * season, 0.45),
        "Qle": sun * (150 + 80 * season),
    }


class Services:
    """`faults` maps a request's number, counted from 1, to a `Reply` or to a function of the right one."""

    def __init__(self):
        self.requests, self.faults = [], {}
        self.tokens = {TOKEN, NEW_TOKEN}
        self.newest, self.revision, self.most_points = LAST, 0.0, 200_000
        self.announces_end = True
        self.failing_element = None
        self.unserved, self.bad_files = set(), {}
        services = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                reply = services.answer(self.command, self.path, self.headers)
                self.send_response(reply.status)
                for header in (("Content-Length", len(reply.body)), *reply.headers):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.body[: reply.sent])
                self.close_connection = reply.sent is not None

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def asked(self, path):
        return [request for request in self.requests if path in request["path"]]

    def answer(self, method, target, headers):
        parts = urlsplit(target)
        request = {
            "path": parts.path,
            "authorization": headers["Authorization"],
            "key": headers["X-Api-Key"],
            **dict(parse_qsl(parts.query)),
        }
        self.requests.append(request)
        routes = {
            "GET /timeseries": self.timeseries,
            "POST /api/users/find_or_create_token": self.token,
            "GET /login": lambda _: Reply(LOGIN_PAGE),
            "GET /NLDAS_": lambda _: Reply(static_maps(parts.path[1:])),
            "GET /stations": self.stations,
            "GET /data": self.data,
            "GET /20": self.uscrn,
            "GET /collections/monitoring-locations/items": self.gauges,
            "GET /collections/daily/items": self.daily_flow,
            "GET /query": self.arm_query,
            "GET /saveData": self.arm_data,
        }
        route = next(route for start, route in routes.items() if f"{method} {parts.path}".startswith(start))
        fault = self.faults.get(len(self.requests), lambda reply: reply)
        return fault if isinstance(fault, Reply) else fault(route(request))

    def hours(self, start, end):
        times = np.arange(
            max(np.datetime64(start, "h"), FIRST), min(np.datetime64(end, "h"), self.newest) + HOUR
        )
        return times, (times - FIRST) // HOUR

    def token(self, request):
        if request["authorization"] != "Basic " + base64.b64encode(f"someone:{PASSWORD}".encode()).decode():
            return Reply(b'{"error":"invalid_credentials"}', 401)
        return Reply(json.dumps({"access_token": NEW_TOKEN, "expiration_date": "03/01/2012"}).encode())

    def timeseries(self, request):
        if str(request["authorization"]).removeprefix("Bearer ") not in self.tokens:
            return Reply(b'{"code":"401","message":"Bad or missing token"}', 403)
        product, name = re.fullmatch(r"(NLDAS_\w+?0125_H)_2_0_(\w+)", request["data"]).groups()
        start, end = map(np.datetime64, request["time"].split("/"))
        if (end - start) // HOUR >= self.most_points:
            return Reply(b"The range is too long", 413)
        north, east = (np.floor(degrees * 8) / 8 + 0.0625 for degrees in json.loads(request["location"]))
        truth, bias = world(north, east), 0.01 * len(product) % 0.04
        top = "SoilM_layer1" if "VIC" in product else "SoilM_0_10cm"
        units = {
            "Tair": "K",
            "Qair": "kg kg-1",
            "PSurf": "Pa",
            "Wind_E": "m s-1",
            "Wind_N": "m s-1",
            "Rainf": "kg m-2",
        }
        served = {
            name: (values, units.get(name, "W m-2"))
            for name, values in truth.items()
            if name.istitle() or name.endswith(("down", "Surf"))
        }
        if "FORA" not in product:
            served = {
                top: (100 * (truth["top"] + bias), "kg m-2"),
                "SoilM_0_100cm": (1000 * (truth["deep"] + bias), "kg m-2"),
                "Qle": served["Qle"],
                "Evap": (truth["Qle"] * 3600 / 2.501e6, "kg m-2"),
            }
        if name not in served or name in self.unserved:
            return Reply(b'{"message":"Data parameter is invalid"}', 403)
        times, index = self.hours(start, end)
        values = (
            np.full(len(index), -9999.0) if (north, east) == WATER else served[name][0][index] + self.revision
        )
        return Reply(
            giovanni_reply(product, name, served[name][1], (north, east), times, values, self.announces_end)
        )

    def stations(self, request):
        number, _, network = request["stationTriplets"].split(":")
        if network not in ("SCAN", "SNTL"):
            return Reply(b"[]")
        weather = [
            {"elementCode": code, "ordinal": 1} for code in ("PRCP", "TOBS", "RHUM", "SRADV", "WSPDV", "BATT")
        ]
        soil = [{"elementCode": c, "heightDepth": d, "ordinal": 1} for c in ("SMS", "STO") for d in INCHES]
        soil.append({"elementCode": "SMS", "heightDepth": -2, "ordinal": 2})
        if network == "SNTL":
            soil = [*soil[:1], {"elementCode": "WTEQ", "ordinal": 1}, {"elementCode": "SNWD", "ordinal": 1}]
        span = {"beginDate": "2009-01-01 00:00", "endDate": "2100-01-01 00:00"}
        stations = [
            {
                "stationTriplet": request["stationTriplets"].replace("*", str(each), 1),
                "name": f"Station {each}",
                "latitude": place_of(each)[0],
                "longitude": place_of(each)[1],
                "elevation": 1000.0,
                "dataTimeZone": zone_of(each),
                **span,
                "stationElements": [
                    {**e, "durationName": request["durations"], **span} for e in weather + soil
                ],
            }
            for each in ((1, 2) if number == "*" else [int(number)])
        ]
        return Reply(json.dumps(stations).encode())

    def data(self, request):
        triplet, names = request["stationTriplets"], request["elements"].split(",")
        number = int(triplet.split(":")[0])
        start, end = (
            np.datetime64(request[key], "h") - zone_of(number) * HOUR for key in ("beginDate", "endDate")
        )
        if len(names) > 1000 or len(names) * ((end - start) // HOUR + 1) > 500_000:
            return Reply(b'{"message":"Too many values requested"}', 400)
        times, index = self.hours(start, end)
        local = (
            np.char.replace(np.datetime_as_string(times + zone_of(number) * HOUR, "m"), "T", " ")
            if len(times)
            else times
        )
        if request["duration"] == "DAILY":
            is_taken = np.char.endswith(local, "00:00")
            local, index = local[is_taken].astype("U10"), index[is_taken]
        truth, data = world(*place_of(number)), []
        for name in names:
            code, depth, ordinal = name.split(":") if ":" in name else (name, None, 1)
            fahrenheit = (truth["Tair"] - 273.15) * 1.8 + 32
            values, unit = {
                "SMS": (
                    100 * truth["top" if int(depth or 0) > -10 else "deep"] + 10 * (int(ordinal) - 1),
                    "pct",
                ),
                "STO": (fahrenheit, "degF"),
                "TOBS": (fahrenheit, "degF"),
                "PRCP": (truth["Rainf"] / 25.4, "in"),
                "WTEQ": (np.full(len(fahrenheit), 10.0), "in"),
                "SNWD": (np.full(len(fahrenheit), 40.0), "in"),
                "RHUM": (np.full(len(fahrenheit), 60.0), "pct"),
                "SRADV": (truth["SWdown"], "watt/m2"),
                "WSPDV": (np.full(len(fahrenheit), 10.0), "mph"),
            }[code]
            element = {
                "elementCode": code,
                "ordinal": int(ordinal),
                "durationName": request["duration"],
                "storedUnitCode": unit,
            }
            element |= {"heightDepth": int(depth)} if depth else {}
            rows = [
                {"date": stamp, "value": value, "qcFlag": "V", "qaFlag": "R"}
                for stamp, value in zip(
                    local.tolist(), (values[index] + self.revision).round(3).tolist(), strict=True
                )
            ]
            if name == self.failing_element:
                data.append({"stationElement": element, "error": "The element could not be read"})
            elif rows:
                data.append({"stationElement": element, "values": rows})
        return Reply(json.dumps([{"stationTriplet": triplet, "data": data}] if data else []).encode())

    def uscrn(self, request):
        year, station = re.fullmatch(r"/(\d{4})/CRNH0203-\1-(.+)\.txt", request["path"]).groups()
        times, index = self.hours(f"{year}-01-01T01", f"{int(year) + 1}-01-01T00")
        if station != "KS_Plains_6_N" or not len(times):
            return Reply(b"<!DOCTYPE html><title>404 Not Found</title>", 404)
        truth = world(39.1, -96.6)
        columns = [truth[name][index] for name in ("Tair", "Rainf", "SWdown", "top", "deep")]
        lines = (
            f"53974 {time:%Y%m%d %H%M} {time - timedelta(hours=6):%Y%m%d %H%M} 2.4 -96.60 39.10 "
            + f"{kelvin - 273.15:.1f} " * 4
            + f"{rain:.1f} " + f"{sun:.0f} 0 " * 3 + "C " + "15.0 0 " * 3 + "60 0 "
            + f"{top + self.revision:.3f} " * 3 + f"{deep:.3f} " * 2 + "12.0 " * 4 + "12.0\n"
            for time, kelvin, rain, sun, top, deep in zip(times.tolist(), *columns, strict=True)
        )  # fmt: skip
        return Reply("".join(lines).encode())

    def gauges(self, request):
        """A gauge drains as many square miles as its number's last two digits say."""
        square_miles = int(request["id"][-2:])
        properties = {
            "monitoring_location_name": "Synthetic Creek",
            "time_zone_abbreviation": "CST",
            "altitude": 900.0,
            "drainage_area": square_miles or None,
        }
        return self.page(request, [(request["id"], properties)] * (square_miles != 99))

    def daily_flow(self, request):
        """In cubic feet per second, the day of the month. The 3rd is estimated and the 4th has no value."""
        assert (request["parameter_code"], request["statistic_id"]) == ("00060", "00003")
        first, last = map(np.datetime64, request["time"].split("/"))
        days = np.arange(first, min(last, self.newest.astype("datetime64[D]")) + 1).tolist()
        rows = [
            {
                "monitoring_location_id": gauge,
                "time_series_id": gauge[-4:],
                "parameter_code": "00060",
                "statistic_id": "00003",
                "time": str(day),
                "value": None if day.day == 4 else str(day.day + self.revision),
                "unit_of_measure": "ft^3/s",
                "approval_status": "Approved",
                "qualifier": {3: ["ESTIMATED"], 4: ["ICE"]}.get(day.day),
            }
            for gauge in request["monitoring_location_id"].split(",")
            for day in days
        ]
        return self.page(
            request, [(str(n), rows[n]) for n in np.random.default_rng(0).permutation(len(rows))]
        )

    def page(self, request, items):
        first = int(request.get("cursor", 0))
        stop = first + min(int(request.get("limit", 10)), self.most_points)
        point = {"type": "Point", "coordinates": [-89.35, 43.2]}
        features = [
            {"type": "Feature", "id": n, "geometry": point, "properties": its} for n, its in items[first:stop]
        ]
        links = [{"rel": "next", "href": f"{self.url}{request['path']}?cursor={stop}"}] * (stop < len(items))
        return Reply(json.dumps({"type": "FeatureCollection", "features": features, "links": links}).encode())

    def arm_query(self, request):
        if request["user"] != f"someone:{ARM_TOKEN}":
            return Reply(b"<!DOCTYPE html><html>Sign in, " + request["user"].encode() + b"</html>")
        last = min(np.datetime64(request["end"]), self.newest.astype("datetime64[D]"))
        days = np.arange(np.datetime64(request["start"]), last + 1).tolist()
        files = [f"{request['ds']}.{day:%Y%m%d}.000000.nc" for day in days]
        return Reply(json.dumps({"status": "success", "num_found": len(files), "files": files}).encode())

    def arm_data(self, request):
        stream, day = re.fullmatch(r"(.+)\.(\d{8})\.000000\.nc", request["file"]).groups()
        if day in self.bad_files:
            return self.bad_files[day]
        latent = -100.0 - self.revision if "ebbr" in stream else 90.0
        name = "latent_heat_flux" if "ebbr" in stream else "lv_e"
        return Reply(arm_file(stream, date.fromisoformat(day), {name: np.full(48, latent)}))


def zone_of(number):
    """As in the real network, a station's clock need not be that of its longitude."""
    return -8 if number == 2 else -6


def giovanni_reply(product, name, unit, cell, times, values, announces_end=True):
    stamps = [text.replace("T", " ") for text in np.datetime_as_string(times, "m").tolist()]
    header = [
        f"prod_name,{product}.2.0",
        "doi,10.5067/EXAMPLE",
        f"param_short_name,{name}",
        f"unit,{unit}",
        "undef,-9999",
    ]
    if stamps and announces_end:
        header += [f"begin_time,{stamps[0]}:00", f"end_time,{stamps[-1]}:00"]
    header += [f"lat,{cell[0]}", f"lon,{cell[1]}", "", "Timestamp (UTC),Data"]
    rows = (f"{stamp},{value:.7g}" for stamp, value in zip(stamps, np.asarray(values).tolist(), strict=True))
    return "\n".join([*header, *rows, ""]).encode()
