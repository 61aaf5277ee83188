-- Which program answered. Older rows get it here if probes showed it, and else from `findings --recheck`.
alter table exchanges add column server text;

-- Snapshots are now of any server. Until now each was taken to be of a llama-server.
alter table snapshots add column server text;
alter table snapshots add column gateway text;
alter table snapshots add column renderer text;
update snapshots set server = 'llama-server';
update exchanges set server = 'llama-server'
where id in (select exchange_id from probes join snapshots on snapshots.id = snapshot_id where build is not null);

-- `proof` is JSON that names the request's missing parts by position. `prompt` is the rendered prompt, packed, where
-- this very request was rendered.
alter table probes add column proof text;
alter table probes add column prompt blob;
-- A file chose the address of an imported exchange, so its server is not asked again.
alter table probes add column imported integer not null default 0;
