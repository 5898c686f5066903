"""One YAML file, and reporting a mistake in it with its line and field."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from taxi_assets.contracts.model import MistakeAt
from taxi_assets.errors import TaxiError, first_line

_Model = TypeVar("_Model", bound=BaseModel)
_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class ContractFile:
    """A YAML file that remembers where each value stands."""

    def __init__(self, path: Path, text: bytes) -> None:
        self.path = path
        text = text.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # as a copy from a document has
        try:
            self._root = yaml.compose(text, _Loader)
            self.fields: dict[str, Any] = yaml.load(text, _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise TaxiError(f"{path}:{line}: not valid YAML: {error.problem}.") from None
        except (yaml.YAMLError, ValueError) as error:
            raise TaxiError(f"{path}: not valid YAML: {first_line(error)}.") from None
        if not isinstance(self.fields, dict):
            raise self.mistake("expected the fields of a contract", ())
        self._refuse_repeated_keys(self._root)

    def mistake(self, message: str, place: Sequence[str | int]) -> TaxiError:
        node, line = self._root, 1
        for step in place:
            if isinstance(node, yaml.MappingNode):
                found = [pair for pair in node.value if pair[0].value == str(step)]
                if found:
                    line, node = found[-1][0].start_mark.line + 1, found[-1][1]
            elif isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                node = node.value[int(step)]
                line = node.start_mark.line + 1
        field = ".".join(str(step) for step in place if step != "[key]")
        return TaxiError(
            f"{self.path}:{line}: {field}: {message}. See docs/reference/contracts.md."
        )

    def validated(self, model: type[_Model], fields: object, *within: str) -> _Model:
        """`fields` as a model. `within` is where they stand in the file, if not at its top."""
        try:
            return model.model_validate(fields)
        except ValidationError as error:
            raise self._invalid(error, within) from None

    def _invalid(self, error: ValidationError, within: Sequence[str]) -> TaxiError:
        # A misspelt field is both unknown and missing, and only the first has a line.
        found = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        cause = found.get("ctx", {}).get("error")
        if isinstance(cause, MistakeAt):
            return self.mistake(str(cause), found["loc"] + cause.path)
        message = "unknown field" if found["type"] == "extra_forbidden" else found["msg"]
        return self.mistake(message, (*within, *found["loc"]))

    def _refuse_repeated_keys(self, node: object, *place: str) -> None:
        # YAML would silently keep the last one, which loses a rule that was copied in haste.
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if key.value in seen:
                    raise self.mistake("given twice", (*place, key.value))
                seen.add(key.value)
                self._refuse_repeated_keys(value, *place, key.value)
