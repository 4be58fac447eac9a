"""Write the table in supported-models.md from the adapter registry."""

import re
from pathlib import Path

from skdual import supported_estimators

PAGE = Path(__file__).with_name("supported-models.md")


def updated_page():
    table = supported_estimators()
    table["estimator"] = [
        name if library == "sklearn" else f"{library}.{name}"
        for library, name in zip(table["library"], table["estimator"], strict=True)
    ]
    lines = ["| Estimators | Route | Weights |", "|---|---|---|"]
    for (route, weights), rows in table.groupby(["route", "weights"]):
        formula = weights.replace("``", "`").replace("|", r"\|")
        lines.append(f"| {', '.join(rows['estimator'])} | {route} | {formula} |")
    return re.sub(
        r"(?s)(?<=<!-- table -->\n).*(?=<!-- end of table -->)",
        lambda _: "\n" + "\n".join(lines) + "\n\n",
        PAGE.read_text(encoding="utf-8"),
    )


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
