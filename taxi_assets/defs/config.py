"""What the launchpad can ask of a month's landing step, and of the intake job."""

import dagster as dg
from pydantic import Field

from taxi_assets.errors import TaxiError
from taxi_assets.stages.intake.arrival import Options


class OptionsConfig(dg.Config):
    force: bool = Field(False, description="Load the valid rows of a file that the gate blocks.")
    add: bool = Field(False, description="Add new files to their month, whatever they resemble.")
    replace: int | None = Field(None, description="The batch that the new file replaces.")
    max_rows: int | None = Field(None, gt=0, description="Load only so many rows, as a trial.")
    times: str | None = Field(None, description="`utc` to convert a file's times, or `local`.")

    def options(self) -> Options:
        if self.times not in (None, "utc", "local"):
            raise TaxiError(f"`times` is {self.times!r}. Choose utc or local.")
        return Options(**{name: getattr(self, name) for name in OptionsConfig.model_fields})


class FilesConfig(OptionsConfig):
    paths: list[str] = Field([], description="Files, or folders of parts. They are never touched.")
    inbox_files: list[str] | None = Field(None, description="Of the inbox, take only these files.")
    reason: str = Field("Requested in Dagster.", description="Why, for the record of a reprocess.")


class LandingConfig(FilesConfig):
    fetch: bool = Field(True, description="Ask the TLC for the month's file.")
    reprocess: bool = Field(
        False, description="Rebuild from Bronze or quarantine; take nothing new."
    )
    batches: list[int] = Field(
        [],
        description="Rebuild only these batches. Default: the month's current and blocked ones.",
    )
    unload: list[int] = Field([], description="Batches to take out; nothing new is taken.")

    @property
    def takes_what_is_new(self) -> bool:
        return not (self.unload or self.reprocess or self.batches or self.paths)


class IntakeConfig(FilesConfig):
    fleet: str | None = Field(None, description="Default: what each file's header shows.")
    entity: str | None = Field(None, description="The entity whose files `paths` are, if any.")
    batches: list[int] = Field(
        [], description="Batches to take in again, from Bronze or quarantine."
    )
    release: bool = Field(
        False, description="Overrule the judgement that quarantined those batches."
    )


class ExtractConfig(OptionsConfig):
    window: str | None = Field(None, description="FROM..TO, to extract that stretch again.")
