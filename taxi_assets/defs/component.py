"""The pipeline as a component of a `dg` project."""

import dagster as dg
from pydantic import BaseModel, Field

from taxi_assets.defs.build import build_defs


class _Parameters(BaseModel):
    fleets: str = Field("yellow", description="Separated by commas.")
    key_prefix: str | None = None


class _Scaffolder(dg.Scaffolder[_Parameters]):
    @classmethod
    def get_scaffold_params(cls) -> type[_Parameters]:
        return _Parameters

    def scaffold(self, request: dg.ScaffoldRequest[_Parameters]) -> None:
        given = request.params.model_dump(exclude_none=True)
        fleets = [fleet.strip() for fleet in given["fleets"].split(",")]
        dg.scaffold_component(request, given | {"fleets": fleets})


@dg.scaffold_with(_Scaffolder)
class TaxiComponent(dg.Component, dg.Model, dg.Resolvable):
    """New York's taxi trips, month by month, with an audit trail for every row.

    It brings each fleet's assets, checks, jobs and sensors, and the resources `taxi_warehouse` and
    `taxi_tlc`. The TAXIPIPELINE_ settings say where the data is kept. Add it once to a project.
    """

    fleets: list[str] | None = Field(
        default=None,
        description="Of yellow, green, fhv and fhvhv, and any of your own. The default is all.",
        examples=[["yellow", "green"]],
    )
    key_prefix: str | None = Field(
        default=None, description="What each asset's key begins with.", examples=["nyc/taxi"]
    )

    @classmethod
    def get_spec(cls) -> dg.ComponentTypeSpec:
        return dg.ComponentTypeSpec(description=cls.__doc__, tags=["taxi", "ingestion"])

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_defs(fleets=self.fleets, key_prefix=self.key_prefix)
