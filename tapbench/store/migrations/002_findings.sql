create table findings (
  id integer primary key,
  exchange_id integer not null references exchanges (id),
  layer integer not null,
  code text not null,
  severity text not null,
  evidence text not null,
  fix text not null
);
create index findings_by_exchange on findings (exchange_id);
create index findings_by_code on findings (code, exchange_id);
