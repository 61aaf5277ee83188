import re
from pathlib import Path

from tests.support.captures import capture
from tests.support.upstream import tool

PAGE = (Path(__file__).parents[2] / "docs" / "schema.md").read_text(encoding="utf-8")


def test_the_example_queries_answer_their_questions(db):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]
    for _ in range(2):
        capture(db, {"messages": messages, "tools": [tool("look")]})
    queries = re.search(r"```sql(.*?);\n```", PAGE, re.DOTALL)[1].split(";")
    sizes, unused, seen = ([tuple(row) for row in db.execute(query)] for query in queries)
    assert (sizes[0][:3], unused) == (("test", 9, 1), [("look",)])
    assert seen == [("system", "Be brief.", None), ("user", "hi", None)]
