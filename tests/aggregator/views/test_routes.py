"""The API's description of the pages' routes."""

from tests import market
from tests.market import CARD, MAX


def test_the_api_describes_each_routes_fields_with_an_example(app):
    app.upload_all(market.reports())
    paths = app.http.get("/openapi.json").json()["paths"]
    for route, given in {
        **{name: {} for name in ("leaderboard", "published", "generations", "value", "results")},
        **{f"compare{rest}": {"hardware": [MAX, CARD]} for rest in ("", "/curves", "/fits")},
        **{f"hardware{r}": {"name": "4090"} for r in ("", "/capacity", "/machines", "/reports")},
    }.items():
        content = paths[f"/api/v1/{route}"]["get"]["responses"]["200"]["content"]
        described = content["application/json"]
        row = app.get(route, workload="vgg16", **given)[0]
        assert set(row) >= set(described["example"][0]) != set()
        assert all(described["schema"]["items"]["properties"][key]["description"] for key in row)
    unmatched = app.http.get("/api/v1/value", params={"price": "RTX 9999 é=5"})
    assert "matches no hardware" in unmatched.headers["X-Macbench-Notice"]
    assert "matches no hardware" in app.http.get("/api/v1/hardware?name=M7").json()["detail"]
