"""Comparing two versions of a fleet's contract."""

from taxi_assets.contracts.model import Contract


def describe_changes(old: Contract, new: Contract) -> str:
    """Describe the differences between two versions that can change a batch's rows."""
    found = []
    for code in dict.fromkeys([*old.rules, *new.rules]):
        before, after = old.rules.get(code), new.rules.get(code)
        if before and after and before.reject_when != after.reject_when:
            found.append(f"{code} was `{before.reject_when}` and is `{after.reject_when}`")
        elif before and after and before.reason != after.reason:
            found.append(f"{code} has another reason")
        elif before and not after:
            found.append(f"{code} (`{before.reject_when}`) is gone")
        elif after and not before:
            found.append(f"{code} (`{after.reject_when}`) is new")
    found = found or ["no rule changed"]
    flags = [{code: (f.flag_when, f.spoils) for code, f in one.flags.items()} for one in (old, new)]
    if codes := [code for code in flags[0] | flags[1] if flags[0].get(code) != flags[1].get(code)]:
        found.append(f"flags changed: {', '.join(codes)}")
    earlier, later = (
        {name: column.model_dump(exclude={"description"}) for name, column in one.columns.items()}
        for one in (old, new)
    )
    if columns := [name for name in earlier | later if earlier.get(name) != later.get(name)]:
        found.append(f"columns changed: {', '.join(columns)}")
    fields = ("primary_key", "primary_key_when_present", "roles", "reversals")
    found += [f"{name} changed" for name in fields if getattr(old, name) != getattr(new, name)]
    return "; ".join(found)


def can_share_a_table(old: Contract, new: Contract) -> bool:
    """Whether rows built with `old` are sound in a table of `new`, which may only add columns."""
    keys = [(one.primary_key, one.primary_key_when_present) for one in (old, new)]
    return keys[0] == keys[1] and all(
        name in new.columns and new.columns[name].type == column.type
        for name, column in old.columns.items()
    )
