from tests.postgres import postgres, postgres_server  # noqa: F401
from tests.s3 import bucket, s3_server  # noqa: F401
