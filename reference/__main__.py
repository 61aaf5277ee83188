from reference import DOCS, PAGES, page

for name in PAGES:
    (DOCS / name).write_bytes(page(name).encode())
