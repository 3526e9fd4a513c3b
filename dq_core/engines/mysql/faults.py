"""What MySQL's error and warning numbers mean for a run."""

# 1040 and 1203 are too many connections, 1205 and 1213 lock waits, 1412 a table altered under the snapshot.
_REASONS = {
    "connection": {0, 1042, 1043, 1053, 1077, 1152, 1158, 1159, 1160, 1161, 1927, 2002, 2003, 2006, 2013, 2014, 4031},
    "busy": {1037, 1040, 1041, 1135, 1203, 1205, 1213, 1226, 1412},
    "timeout": {1969, 3024},
    "killed": {1317},
    "bad_source": {1044, 1045, 1049, 1129, 1130, 1251, 1698, 1820, 1862, 2026, 2059, 2061, 3118, 3159, 4151},
    "denied": {1142, 1143, 1227, 1370},
    "no_table": {1046, 1146},
    "no_column": {1054},
}
# Deprecations, index advice and division by zero: none means that a value was misread.
HARMLESS_WARNINGS = frozenset({1287, 1365, 1681, 1739, 3005, 3090, 3170, 3719, 3720, 3778})


def reason_for(code: int, message: str) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in message or "_ALERT_" in message:
        return "bad_source"
    return next((reason for reason, codes in _REASONS.items() if code in codes), "bad_sql")
