"""The names of the jobs and their steps, which the command needs before it has imported Dagster."""

INTAKE_JOB, INTAKE_STEP = "taxi_intake", "take_files_in"
COPY_EMBEDDED_JOB = "taxi_copy_embedded"
STATES_JOB = "taxi_month_states"
ZONES_JOB = "load_zones"


def load_job_name(fleet: str) -> str:
    return f"load_{fleet}"


def check_job_name(fleet: str) -> str:
    return f"check_{fleet}"


def step_name(fleet: str, stage: str) -> str:
    return f"{fleet}_{stage}"


def extract_job_name(source: str) -> str:
    return f"extract_{source}"


def extract_step_name(source: str) -> str:
    return f"extract_{source}_rows"
