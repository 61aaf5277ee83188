-- The findings of one code and cause, for one client and upstream, in proxied or imported traffic.
create table faults (
  id integer primary key autoincrement,
  code text not null,
  cause text not null,
  client text not null,
  upstream text not null,
  -- First and last by time, since an import gives old traffic new ids. Null once a prune has left no finding.
  first_exchange_id integer references exchanges (id),
  last_exchange_id integer references exchanges (id),
  count integer not null,
  state text not null default 'open',
  first_at text not null,
  last_at text not null,
  -- The time up to which a state other than `open` is known to hold.
  settled_at text,
  -- Of the last exchange; see diagnose/chances.py. Null where only its columns are known.
  features integer,
  -- How many clean chances have come since the last finding, and how many make it `gone`.
  clean integer not null default 0,
  needed integer,
  -- A finding was deleted, so the columns above must be counted again.
  stale integer not null default 0,
  unique (client, upstream, code, cause)
);
create index faults_watched on faults (client, upstream) where clean < 20 and state in ('open', 'gone');
create index faults_stale on faults (id) where stale;

-- The exchanges that `faults.clean` counts, so that judging one again does not count it twice.
create table clean_chances (
  fault_id integer not null references faults (id),
  exchange_id integer not null references exchanges (id),
  started_at text not null,
  primary key (fault_id, exchange_id)
) without rowid;

-- A file chose the address of these exchanges, so nothing is sent there.
create table imported_exchanges (exchange_id integer primary key references exchanges (id));
-- Until now an import left no mark but the uid of a conversation. A removal sets that too, which errs on the safe side.
insert into imported_exchanges
select e.id from conversations c cross join exchanges e on e.conversation_id = c.id where c.uid is not null
union select exchange_id from probes where imported;

insert into faults (code, cause, client, upstream, count, first_at, last_at, stale)
select code, cause, client, upstream, count(*), min(started_at), max(started_at), 1
from findings cross join exchanges e on e.id = exchange_id where origin = 'proxy'
group by code, cause, client, upstream order by min(exchange_id);

-- Triggers keep the counts, so they are also right while a recorder of the earlier release is still running.
create trigger finding_added after insert on findings begin
  update faults set count = count + 1,
    first_exchange_id = iif(count = 0 or e.started_at < first_at, e.id, first_exchange_id),
    first_at = iif(count = 0, e.started_at, min(first_at, e.started_at))
  from exchanges e
  where e.id = new.exchange_id and origin = 'proxy'
    and (faults.client, faults.upstream, code, cause) = (e.client, e.upstream, new.code, new.cause);

  update faults set last_exchange_id = e.id, last_at = e.started_at, features = null, needed = null,
    state = iif(state = 'gone' or (state = 'fixed' and e.started_at > settled_at), 'open', state)
  from exchanges e
  where e.id = new.exchange_id and origin = 'proxy'
    and (faults.client, faults.upstream, code, cause) = (e.client, e.upstream, new.code, new.cause)
    and (last_exchange_id is null or (e.started_at, e.id) > (last_at, last_exchange_id));

  insert into faults (code, cause, client, upstream, first_exchange_id, last_exchange_id, count, first_at, last_at)
  select new.code, new.cause, client, upstream, id, id, 1, started_at, started_at from exchanges e
  where id = new.exchange_id and origin = 'proxy' and not exists (
    select 1 from faults f where (f.client, f.upstream, code, cause) = (e.client, e.upstream, new.code, new.cause));
end;

create trigger fault_came_again after update of last_exchange_id on faults when new.clean > 0 begin
  delete from clean_chances where fault_id = new.id and (started_at, exchange_id) <= (new.last_at, new.last_exchange_id);
  update faults set clean = (select count(*) from clean_chances where fault_id = new.id) where id = new.id;
end;

create trigger finding_deleted after delete on findings begin
  update faults set stale = 1 from exchanges e
  where e.id = old.exchange_id and origin = 'proxy' and not stale
    and (faults.client, faults.upstream, code, cause) = (e.client, e.upstream, old.code, old.cause);
end;
