"""skips.py [--strict] JUNIT_FILE...: says how many tests were left out, and why.

With --strict, fails on a reason that is not in allowed-skips.txt.
"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ALLOWED = Path(__file__).with_name("allowed-skips.txt")


def find_reason(case):
    """None for a test that ran. pytest and Meson each put the reason in places of their own."""
    skipped = case.find("skipped")
    if skipped is None:
        return None
    if skipped.get("message") == "collection skipped":
        return re.sub(r"(?s).*Skipped: (.*)['\"]\)", r"\1", skipped.text)
    return skipped.get("message") or case.findtext("system-out") or f"{case.get('name')} skipped"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("reports", nargs="+")
    arguments = parser.parse_args()

    patterns = [line for line in ALLOWED.read_text().splitlines() if line and line[0] != "#"]
    cases = [c for path in arguments.reports for c in ElementTree.parse(path).iter("testcase")]
    reasons = Counter(filter(None, map(find_reason, cases)))
    unlisted = {r for r in reasons if not any(re.search(pattern, r) for pattern in patterns)}

    print(f"Left out: {reasons.total()} of {len(cases)} tests")
    for reason, count in reasons.most_common():
        note = f" (not in tests/{ALLOWED.name})" if reason in unlisted else ""
        print(f"{count:6}  {reason}{note}")
    return 1 if unlisted and arguments.strict else 0


if __name__ == "__main__":
    sys.exit(main())
