from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxi_assets.errors import TaxiError
from taxi_assets.warehouse.sqlserver.connection_string import ConnectionString


def values(text):
    return ConnectionString.parse(text).values


@pytest.mark.parametrize(
    "text",
    [
        "Server=db,1444;Database=Taxi;User Id=me;Password=pw;",
        "Data Source=db,1444; Initial Catalog=Taxi; USER ID=me; Password=pw; "
        "MultipleActiveResultSets=True",
        "SERVER=db,1444;DATABASE=Taxi;UID=me;PWD={pw}",
        "mssql+pyodbc://me:pw@db:1444/Taxi",
        "mssql+pyodbc:///?odbc_connect=" + quote("Server=db,1444;Database=Taxi;UID=me;PWD=pw"),
    ],
)
def test_every_form_means_the_same_and_is_encrypted(text):
    assert values(text) == {
        "Server": "db,1444",
        "Database": "Taxi",
        "UID": "me",
        "PWD": "pw",
        "Encrypt": "yes",
    }


@pytest.mark.parametrize(
    "text",
    [
        r"Server=.\SQLEXPRESS;Database=T;Integrated Security=SSPI",
        "Server=s;Database=T;Trusted_Connection=True",
        "mssql+pyodbc://@s/T",
    ],
)
def test_windows_authentication(text):
    assert values(text)["Trusted_Connection"] == "yes"


def test_managed_identity_gets_its_odbc_name():
    found = values("Server=s;Database=T;Authentication=Active Directory Managed Identity")

    assert found["Authentication"] == "ActiveDirectoryMsi"


def test_only_the_string_turns_checks_off():
    found = values("Server=s;Database=T;Encrypt=False;TrustServerCertificate=True")

    assert (found["Encrypt"], found["TrustServerCertificate"]) == ("no", "yes")


@given(st.text("ab ;={}'\"@:/%#é\\", min_size=1, max_size=12))
def test_any_password_survives_every_form(password):
    forms = [
        'Server=s;Password="' + password.replace('"', '""') + '";Database=T',
        "Server=s;PWD={" + password.replace("}", "}}") + "};Database=T",
        f"mssql+pyodbc://me:{quote(password, safe='')}@s/T",
    ]
    for form in forms:
        parsed = ConnectionString.parse(form)
        assert parsed.values["PWD"] == values(parsed.odbc())["PWD"] == password


@pytest.mark.parametrize(
    "text",
    [
        "Server=s;Database=T;Password=hunter;secret",
        "Server=s;Database=T;Password=hunter;secret=1",
        "Password=secret",
        "Server=s;Database=T;Authentication=secret",
        "Server=s;Database=T;Packet Size=secret",
        "postgresql://me:secret@s/T",
        "mssql://me:hunter@secret@s/T",
    ],
)
def test_mistake_is_reported_without_the_text(text):
    with pytest.raises(TaxiError, match="cannot be read") as caught:
        ConnectionString.parse(text)

    assert "secret" not in str(caught.value)
