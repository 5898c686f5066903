"""What the launchpad can ask of a month's landing step, and of the intake job."""

import dagster as dg
from pydantic import Field

from taxi_assets.errors import WrongCall
from taxi_assets.stages.intake.arrival import FLAGS
from taxi_assets.stages.requests import Request


class OptionsConfig(dg.Config):
    force: bool = Field(
        False, description="Go ahead, though many rows are rejected or the change is large."
    )
    add: bool = Field(False, description="Add new files to their month, whatever they resemble.")
    replace: int | None = Field(None, description="The batch that the new file replaces.")
    max_rows: int | None = Field(None, gt=0, description="Load only so many rows, as a trial.")
    times: str | None = Field(None, description="`utc` to convert a file's times, or `local`.")
    preview: bool = Field(False, description="Show what would become of the trips; change nothing.")

    def request(self) -> Request:
        return Request.of(self.model_dump())

    def _refuse_beside(self, name: str, *others: str) -> None:
        """For a field that would leave the others with nothing to do."""
        is_given = getattr(self, name) or (name == "rollback" and getattr(self, name) == 0)
        if is_given and (given := [other for other in others if getattr(self, other)]):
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
    rollback: int | None = Field(None, ge=0, description="The version of the month to go back to.")

    def request(self) -> Request:
        self._refuse_beside("unload", "reprocess", "batches", *FLAGS)
        self._refuse_beside("rollback", "unload", "reprocess", "batches", "paths", *FLAGS)
        for name in ("paths", "inbox_files"):
            self._refuse_beside(name, "unload", "reprocess", "batches")
        self._refuse_beside("paths", "inbox_files")
        return super().request()


class IntakeConfig(FilesConfig):
    fleet: str | None = Field(None, description="Default: what each file's header shows.")
    entity: str | None = Field(None, description="The entity whose files `paths` are, if any.")
    batches: list[int] = Field(
        [], description="Batches to take in again, from Bronze or quarantine."
    )
    release: bool = Field(
        False, description="Overrule the judgement that quarantined those batches."
    )

    def request(self) -> Request:
        self._refuse_beside("batches", "paths", "inbox_files")
        self._refuse_beside("paths", "inbox_files")
        self._refuse_beside("entity", "fleet")
        for name, needed in (("entity", "paths"), ("release", "batches")):
            if getattr(self, name) and not getattr(self, needed):
                raise WrongCall(f"`{name}` needs `{needed}`.")
        return super().request()


class ExtractConfig(OptionsConfig):
    window: str | None = Field(None, description="FROM..TO, to extract that stretch again.")

    def request(self) -> Request:
        if self.replace or self.max_rows:
            raise WrongCall("A source takes only `window`, `force`, `add`, `times` and `preview`.")
        return super().request()
