"""The two ways in which the service refuses: a failed job, and a failed request."""

PARSE = "ODPS-0130161:Parse exception"
SEMANTIC = "ODPS-0130071:Semantic analysis exception"
NO_TABLE = "ODPS-0130131:Table not found"
NO_PERMISSION = "ODPS-0130013:Authorization exception"
PARTITION_SUBQUERY = "ODPS-0130111:Subquery partition pruning exception"
BAD_VALUE = "ODPS-0121095:Invalid argument"
OVERFLOW = "ODPS-0121145:Data overflow"


class SqlError(Exception):
    def __init__(self, kind, detail):
        super().__init__(f"{kind} - {detail}")
        self.kind = kind


class HttpError(Exception):
    def __init__(self, status, code, message):
        super().__init__(message)
        self.status = status
        self.code = code
