-- Filling these would rewrite every row with its reply, so older rows get them, and their misses, from
-- `findings --recheck`.
alter table exchanges add column wait_ms real;
alter table exchanges add column gap_ms real;

create table cache_misses (
  exchange_id integer primary key references exchanges (id),
  cause text not null,
  lost_tokens integer not null,
  lost_ms real,
  inferred integer not null default 0,
  -- The exchange that took the slot, which the evidence names.
  evicted_by integer,
  evidence text not null,
  fix text not null
);

-- JSON that says how the server's renderings of this request and of the one before it differ.
alter table probes add column comparison text;
