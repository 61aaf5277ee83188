-- Exchanges that were stored earlier get their namespaces from `tapbench findings --recheck`.
alter table tool_calls add column namespace text;

drop view tools;
create view tools as
select l.id as tool_list_id, j.key as position,
  json_extract(j.value, '$.name') as name,
  json_extract(j.value, '$.description') as description,
  json_extract(j.value, '$.parameters') as parameters,
  json_extract(j.value, '$.chars') as chars,
  json_extract(j.value, '$.namespace') as namespace
from tool_lists l, json_each(l.definitions) j;
