"""A loopback server that answers the queries we send as Socrata's documentation says it does."""

import csv
import io
import json
import random
import re
from collections import Counter
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

from taxi_assets_tests.trips import PICKUP

PUBLISHED = "2024-05-01T09:30:00.000Z"


class SocrataServer:
    def __init__(self, rows):
        self.rows = rows
        self.queries, self.tokens, self.faults = [], set(), []
        self.faulty_queries = "$offset"  # those for pages; "$group" is in those for counts
        self.most_in_a_page = 50_000
        self.unserved = []  # rows that are counted but in no page
        self.edited_at = {}  # for a day, when one of its rows was last written

    def __call__(self, request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        self.queries.append(query)
        self.tokens.add(request.headers.get("X-App-Token"))
        if self.faults and self.faulty_queries in query:
            return self.faults.pop(0)(request)
        where = re.fullmatch(rf"{PICKUP} >= '(.*)' AND {PICKUP} < '(.*)'", query["$where"])
        if not where:
            return request.reply(
                400, json.dumps({"error": True, "message": "No such column"}).encode()
            )
        first, after = map(datetime.fromisoformat, where.groups())
        rows = [row for row in self.rows if first <= row[PICKUP] < after]
        if "$group" in query:
            days = Counter(datetime.combine(row[PICKUP], datetime.min.time()) for row in rows)
            assert "max(:updated_at) AS updated_at" in query["$select"]
            names = ["day", "total", "updated_at"]
            rows = [
                {"day": day, "total": n, "updated_at": self.edited_at.get(day.date(), PUBLISHED)}
                for day, n in days.items()
            ]
        else:
            names, rows = list(self.rows[0]), [row for row in rows if row not in self.unserved]
            if query.get("$order") != ":id":
                random.shuffle(rows)
        start, limit = int(query.get("$offset", 0)), int(query.get("$limit", 1000))
        page = rows[
            start : start + (limit if "$group" in query else min(limit, self.most_in_a_page))
        ]
        out = io.StringIO()
        writer = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(name.lower() for name in names)
        for row in page:
            writer.writerow(
                v.isoformat(timespec="milliseconds") if isinstance(v, datetime) else v
                for v in row.values()
            )
        return request.reply(200, out.getvalue().encode())
