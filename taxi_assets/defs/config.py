"""What the launchpad can ask of a month's landing step, and of the intake job."""

import dagster as dg
from pydantic import Field

from taxi_assets.errors import WrongCall
from taxi_assets.stages.intake.arrival import Options


class OptionsConfig(dg.Config):
    force: bool = Field(False, description="Load the valid rows of a file that the gate blocks.")
    add: bool = Field(False, description="Add new files to their month, whatever they resemble.")
    replace: int | None = Field(None, description="The batch that the new file replaces.")
    max_rows: int | None = Field(None, gt=0, description="Load only so many rows, as a trial.")
    times: str | None = Field(None, description="`utc` to convert a file's times, or `local`.")

    def options(self) -> Options:
        return Options.asked(**{name: getattr(self, name) for name in OptionsConfig.model_fields})

    def _refuse_beside(self, name: str, *others: str) -> None:
        """For a field that would leave the others with nothing to do."""
        if getattr(self, name) and (given := [other for other in others if getattr(self, other)]):
            raise WrongCall(f"`{name}` cannot go with `{given[0]}`. Leave one of them out.")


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

    def options(self) -> Options:
        self._refuse_beside("unload", "reprocess", "batches", *OptionsConfig.model_fields)
        for name in ("paths", "inbox_files"):
            self._refuse_beside(name, "unload", "reprocess", "batches")
        self._refuse_beside("paths", "inbox_files")
        return super().options()


class IntakeConfig(FilesConfig):
    fleet: str | None = Field(None, description="Default: what each file's header shows.")
    entity: str | None = Field(None, description="The entity whose files `paths` are, if any.")
    batches: list[int] = Field(
        [], description="Batches to take in again, from Bronze or quarantine."
    )
    release: bool = Field(
        False, description="Overrule the judgement that quarantined those batches."
    )

    def options(self) -> Options:
        self._refuse_beside("batches", "paths", "inbox_files")
        self._refuse_beside("paths", "inbox_files")
        self._refuse_beside("entity", "fleet")
        for name, needed in (("entity", "paths"), ("release", "batches")):
            if getattr(self, name) and not getattr(self, needed):
                raise WrongCall(f"`{name}` needs `{needed}`.")
        return super().options()


class ExtractConfig(OptionsConfig):
    window: str | None = Field(None, description="FROM..TO, to extract that stretch again.")

    def options(self) -> Options:
        if self.replace or self.max_rows:
            raise WrongCall("A source takes only `window`, `force`, `add` and `times`.")
        return super().options()
