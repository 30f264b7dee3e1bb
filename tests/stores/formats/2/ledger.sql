BEGIN TRANSACTION;
CREATE TABLE rag_access_log (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	actor TEXT NOT NULL, 
	action TEXT NOT NULL, 
	details JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "rag_access_log" VALUES(1,1798328384605271,'python','erased','{"team_id": "orchard", "source_sha256": "1dd9fb612aac31eccdb1690a1ce14107cc79e9c70e2fc1485bf238b026c4f8dc", "documents": 1}');
CREATE TABLE rag_activity (
	minute BIGINT NOT NULL, 
	finished INTEGER NOT NULL, 
	backlog INTEGER NOT NULL, 
	delays JSON, 
	PRIMARY KEY (minute)
);
INSERT INTO "rag_activity" VALUES(1798328340000000,5,0,'[1, 3, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]');
CREATE TABLE rag_channels (
	team_id TEXT NOT NULL, 
	channel_id TEXT NOT NULL, 
	statements JSON NOT NULL, 
	name TEXT, 
	private BOOLEAN, 
	deleted BOOLEAN NOT NULL, 
	ended TEXT NOT NULL, 
	relabelling BOOLEAN NOT NULL, 
	erased BOOLEAN NOT NULL, 
	PRIMARY KEY (team_id, channel_id)
);
CREATE TABLE rag_cuts (
	document TEXT NOT NULL, 
	generation TEXT NOT NULL, 
	basis TEXT NOT NULL, 
	chunks INTEGER NOT NULL, 
	note TEXT, 
	chunker TEXT, 
	PRIMARY KEY (document, generation)
);
INSERT INTO "rag_cuts" VALUES('ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','stored_aa2cdd12_g1','df7d6a8708a1c983822aa81c4b97d10d30aa35e4877c45880a772341522cab92',1,NULL,'14357f254ddbe747');
INSERT INTO "rag_cuts" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','stored_aa2cdd12_g1','9d50b800988f31ca2e53e2d892f7271935513b4aef39e95bb15e492dae32c6e4',1,NULL,'14357f254ddbe747');
INSERT INTO "rag_cuts" VALUES('0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','stored_aa2cdd12_g1','a77ce1e4026dad00de26a3e9def910476339d3a127b33230eb70c528c9e68265',1,NULL,'14357f254ddbe747');
CREATE TABLE rag_damage (
	target TEXT NOT NULL, 
	document TEXT NOT NULL, 
	missing INTEGER NOT NULL, 
	stale INTEGER NOT NULL, 
	orphaned INTEGER NOT NULL, 
	seen_at BIGINT NOT NULL, 
	PRIMARY KEY (target, document)
);
CREATE TABLE rag_dismissals (
	receipt BIGINT NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (receipt, document)
);
CREATE TABLE rag_documents (
	id TEXT NOT NULL, 
	team_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	source_id TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	weight BIGINT NOT NULL, 
	position BIGINT NOT NULL, 
	listed BOOLEAN NOT NULL, 
	visibility TEXT, 
	state JSON, 
	outcome TEXT, 
	reason TEXT, 
	detail TEXT, 
	unannounced TEXT, 
	run_id TEXT, 
	arrived_at BIGINT, 
	conversation TEXT, 
	turn TEXT, 
	answers TEXT, 
	channel_id TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "rag_documents" VALUES('ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','orchard','media','a.txt','media.2026-12-26.000','files',11,1798328380641063,1,'public','{"visibility": "public", "indexed": true, "key": ["orchard", "media", "a.txt"], "digest": "85ed0d183bf8578225165d7ab945267bfb2200d15fddf6f60fdb8f049b2e7d38", "receipt": 1798328380641063, "source_type": "media", "created_at": 1798328380638306, "content": "31b68284f687cc5eae1e71636345555021111f6b02a4691dc53d89c3cf727a8e", "title": "a.txt", "media": {"id": "a.txt", "disk": "default", "key": "orchard/a.txt", "content_type": null, "owner_type": null, "owner_id": null, "collection": null, "tenant_ref": "orchard", "size": null}}','Indexed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rag_documents" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','orchard','doc','d','events.2026-12-26.000','history',155,1798328384362837,1,'public','{"visibility": "public", "indexed": true, "first_at": 1772442000000000, "key": ["orchard", "doc", "d"], "digest": "f927ce655ac78f7258920605281ce42807e71d763eef1ef437ee6d4b00fc9740", "receipt": 1798328384362837, "source_type": "doc", "created_at": 1772442001000000, "content": "16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4", "tags": ["t"], "topics": ["t"]}','Indexed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rag_documents" VALUES('0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','orchard','message','m','events.2026-12-26.000','history',170,1798328384362838,1,'team','{"visibility": "team", "indexed": true, "key": ["orchard", "message", "m"], "digest": "e12de9d4dab0ef1565c7ee6988567ce21706b67566647059849e874d50ecceca", "receipt": 1798328384362838, "source_type": "message", "created_at": 1772442000000000, "content": "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824", "tags": ["chat"]}','Indexed',NULL,NULL,NULL,NULL,NULL,'4fcb91ca2aff6b501a01af54','1017724420000000000001m',NULL,NULL);
INSERT INTO "rag_documents" VALUES('b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57','orchard','doc','gone','events.2026-12-26.000','history',126,1798328384362840,1,'public',NULL,'Deleted',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE rag_erasing (
	document TEXT NOT NULL, 
	PRIMARY KEY (document)
);
CREATE TABLE rag_erasures (
	subject TEXT NOT NULL, 
	until BIGINT NOT NULL, 
	visibility TEXT, 
	PRIMARY KEY (subject)
);
INSERT INTO "rag_erasures" VALUES('bdc967c22cb75c3bf7f807016a9940e1eb1e4e569d8641253d1ba5990d52406a',1798328384585649,NULL);
INSERT INTO "rag_erasures" VALUES('630657ce00d0270b93e0cc6a30f4ab65b2dd46209d815cab43b1ff95ae95a4c5',1798328384585649,NULL);
INSERT INTO "rag_erasures" VALUES('510a03ac80f67d6709a9c6a6f1c24ce1571839ec51ebdf1516b8f79850b4fd35',1798328384585649,'public');
CREATE TABLE rag_events (
	receipt INTEGER NOT NULL, 
	segment TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	disposition TEXT NOT NULL, 
	occurred_at BIGINT NOT NULL, 
	timed BOOLEAN NOT NULL, 
	event_type TEXT, 
	event_id TEXT, 
	document TEXT, 
	team_id TEXT, 
	user_id TEXT, 
	reason TEXT, 
	channel_id TEXT, 
	PRIMARY KEY (receipt)
);
INSERT INTO "rag_events" VALUES(1798328380641063,'segments/media.2026-12-26.000/1798328380641063-4b660faf.parquet','85ed0d183bf8578225165d7ab945267bfb2200d15fddf6f60fdb8f049b2e7d38','version',1798328380638306,1,'ingest.object.seen',NULL,'ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798328384362836,'segments/events.2026-12-26.000/1798328384362836-7d5208ef.parquet','a68ca6c56cf57e1418b87487aaf25215e475bf98514b5dfa9006eaac92349676','version',1772442000000000,1,'doc.upsert',NULL,'fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798328384362837,'segments/events.2026-12-26.000/1798328384362836-7d5208ef.parquet','f927ce655ac78f7258920605281ce42807e71d763eef1ef437ee6d4b00fc9740','version',1772442001000000,1,'doc.upsert',NULL,'fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798328384362838,'segments/events.2026-12-26.000/1798328384362836-7d5208ef.parquet','e12de9d4dab0ef1565c7ee6988567ce21706b67566647059849e874d50ecceca','version',1772442000000000,1,'message.created',NULL,'0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798328384362839,'segments/events.2026-12-26.000/1798328384362836-7d5208ef.parquet','843f14e0fbeb29fc891703a7690035ebc17212ba14a5ebad3eef2c128b202a50','version',1772442000000000,1,'doc.upsert',NULL,'b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798328384362840,'segments/events.2026-12-26.000/1798328384362836-7d5208ef.parquet','43ed383d00d1ae7761c97ff2b75ae9ca257f1924e3bd39e5b8eba45caf1638c5','version',1772442001000000,1,'doc.deleted',NULL,'b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798328384362842,'segments/events.2026-12-26.000/1798328384362836-7d5208ef.parquet','be302461cda285db3ed2d45fb767b23e08ca8808b35a638009937df22b332d73','dead-letter',1798328384362495,0,NULL,NULL,NULL,NULL,NULL,'broken JSON: Expecting property name enclosed in double quotes at character 1',NULL);
CREATE TABLE rag_facts (
	name TEXT NOT NULL, 
	value JSON, 
	PRIMARY KEY (name)
);
INSERT INTO "rag_facts" VALUES('installation','"aa2cdd12f20740d9"');
INSERT INTO "rag_facts" VALUES('rebuilding','false');
INSERT INTO "rag_facts" VALUES('scan','{"held": null, "due": 0}');
INSERT INTO "rag_facts" VALUES('last_generation',1);
INSERT INTO "rag_facts" VALUES('own_store','false');
INSERT INTO "rag_facts" VALUES('delays','[[1, 3, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0], 4.406124, 1798328384575395]');
INSERT INTO "rag_facts" VALUES('unfinished_erasure','false');
CREATE TABLE rag_format (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "rag_format" VALUES('2');
CREATE TABLE rag_generations (
	name TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	model JSON NOT NULL, 
	chunk_tokens INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	note TEXT, 
	retired_at BIGINT, 
	recipe JSON, 
	PRIMARY KEY (name)
);
INSERT INTO "rag_generations" VALUES('stored_aa2cdd12_g1',1,'{"name": "fake-4", "identity": "fake-4-4", "dimension": 4, "max_tokens": 510, "query_prompt": ""}',256,'live',NULL,NULL,'{"headers": true, "index_format": 2, "chunker": "14357f254ddbe747"}');
CREATE TABLE rag_leases (
	id TEXT NOT NULL, 
	purpose TEXT NOT NULL, 
	started_at BIGINT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	run_id TEXT, 
	writing JSON, 
	PRIMARY KEY (id)
);
CREATE TABLE rag_members (
	team_id TEXT NOT NULL, 
	user_id TEXT NOT NULL, 
	channel_id TEXT NOT NULL, 
	rank TEXT NOT NULL, 
	present BOOLEAN NOT NULL, 
	PRIMARY KEY (team_id, user_id, channel_id)
);
CREATE TABLE rag_named_files (
	document TEXT NOT NULL, 
	file TEXT NOT NULL, 
	PRIMARY KEY (document, file)
);
CREATE TABLE rag_objects (
	disk TEXT NOT NULL, 
	"key" BLOB NOT NULL, 
	etag TEXT NOT NULL, 
	missing BOOLEAN NOT NULL, 
	PRIMARY KEY (disk, "key")
);
INSERT INTO "rag_objects" VALUES('default',X'6F7263686172642F612E747874','11-1798328380597604410/1798328380597604410',0);
CREATE TABLE rag_outbox (
	id INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	body JSON NOT NULL, 
	created_at BIGINT NOT NULL, 
	document TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "rag_outbox" VALUES(1,'rag.document.indexed','{"event_type": "rag.document.indexed", "team_id": "orchard", "kind": "media", "status": "Indexed", "chunks_count": 1, "source_id": "a.txt", "reason": null, "occurred_at": "2026-12-26T23:39:44.349415+00:00", "media_id": "a.txt", "chunks": 1, "owner_type": null, "owner_id": null, "collection": null}',1798328384349490,'ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a');
INSERT INTO "rag_outbox" VALUES(2,'rag.media.ingested','{"event_type": "rag.media.ingested", "team_id": "orchard", "kind": "media", "status": "Indexed", "chunks_count": 1, "source_id": "a.txt", "reason": null, "occurred_at": "2026-12-26T23:39:44.349415+00:00", "media_id": "a.txt", "chunks": 1, "owner_type": null, "owner_id": null, "collection": null}',1798328384349492,'ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a');
INSERT INTO "rag_outbox" VALUES(3,'rag.document.removed','{"event_type": "rag.document.removed", "team_id": "orchard", "kind": "doc", "status": "Deleted", "chunks_count": 0, "source_id": "gone", "reason": null, "occurred_at": "2026-12-26T23:39:44.416199+00:00"}',1798328384416268,'b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57');
INSERT INTO "rag_outbox" VALUES(5,'rag.document.indexed','{"event_type": "rag.document.indexed", "team_id": "orchard", "kind": "message", "status": "Indexed", "chunks_count": 1, "source_id": "m", "reason": null, "occurred_at": "2026-12-26T23:39:44.573962+00:00"}',1798328384574138,'0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7');
INSERT INTO "rag_outbox" VALUES(6,'rag.document.indexed','{"event_type": "rag.document.indexed", "team_id": "orchard", "kind": "doc", "status": "Indexed", "chunks_count": 1, "source_id": "d", "reason": null, "occurred_at": "2026-12-26T23:39:44.574058+00:00"}',1798328384574140,'fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c');
CREATE TABLE rag_partitions (
	"key" TEXT NOT NULL, 
	events INTEGER NOT NULL, 
	first_event_at BIGINT, 
	last_event_at BIGINT, 
	PRIMARY KEY ("key")
);
INSERT INTO "rag_partitions" VALUES('media.2026-12-26.000',1,1798328380638306,1798328380638306);
INSERT INTO "rag_partitions" VALUES('events.2026-12-26.000',7,1772442000000000,1772442001000000);
CREATE TABLE rag_passages (
	document TEXT NOT NULL, 
	generation TEXT NOT NULL, 
	place INTEGER NOT NULL, 
	text_hash TEXT NOT NULL, 
	tokens INTEGER NOT NULL, 
	section TEXT, 
	page INTEGER, 
	artifact TEXT, 
	text TEXT NOT NULL, 
	header TEXT, 
	PRIMARY KEY (document, generation, place)
);
INSERT INTO "rag_passages" VALUES('ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','stored_aa2cdd12_g1',0,'552b49dcb23b4558021df8fda10272de45986bce69dd80283fc0b2a2fa57c209',3,NULL,NULL,NULL,'from a file',NULL);
INSERT INTO "rag_passages" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','stored_aa2cdd12_g1',0,'16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4',1,NULL,NULL,NULL,'second',NULL);
INSERT INTO "rag_passages" VALUES('0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','stored_aa2cdd12_g1',0,'2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824',1,NULL,NULL,NULL,'hello',NULL);
CREATE TABLE rag_rejections (
	document TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (document, digest)
);
CREATE TABLE rag_segments (
	path TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	checksum TEXT NOT NULL, 
	events INTEGER NOT NULL, 
	size BIGINT NOT NULL, 
	PRIMARY KEY (path)
);
INSERT INTO "rag_segments" VALUES('segments/media.2026-12-26.000/1798328380641063-4b660faf.parquet','media.2026-12-26.000','2f61c8e746d691319d2e7c100b396f3f6599db476521c6990cdc7c274b360013',1,227);
INSERT INTO "rag_segments" VALUES('segments/events.2026-12-26.000/1798328384362836-7d5208ef.parquet','events.2026-12-26.000','895ce222ebc0e1807006593a0edf926e83663efa792a8ee3e7af0acaad169f7f',6,735);
CREATE TABLE rag_tokens (
	id TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	team_id TEXT, 
	visibilities JSON NOT NULL, 
	created_at BIGINT NOT NULL, 
	revoked_at BIGINT, 
	read_only BOOLEAN, 
	user_id TEXT, 
	expires_at BIGINT, 
	PRIMARY KEY (id)
);
CREATE TABLE rag_vectors (
	text_hash TEXT NOT NULL, 
	model TEXT NOT NULL, 
	stored_at BIGINT NOT NULL, 
	vector BLOB NOT NULL, 
	PRIMARY KEY (text_hash, model)
);
INSERT INTO "rag_vectors" VALUES('552b49dcb23b4558021df8fda10272de45986bce69dd80283fc0b2a2fa57c209','fake-4-4',1798328383953969,X'4FF3643FFE53EA39FE53EA399B10E53E');
INSERT INTO "rag_vectors" VALUES('2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824','fake-4-4',1798328384435450,X'DDF0823ADDF0823AE8FF7F3FDDF0823A');
INSERT INTO "rag_vectors" VALUES('16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4','fake-4-4',1798328384435452,X'DDF0823AE8FF7F3FDDF0823ADDF0823A');
CREATE TABLE rag_versions (
	document TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	occurred_at BIGINT NOT NULL, 
	team_id TEXT NOT NULL, 
	claims BOOLEAN NOT NULL, 
	author TEXT, 
	object TEXT, 
	parent TEXT, 
	body JSON NOT NULL, 
	channel_id TEXT, 
	PRIMARY KEY (document, digest)
);
INSERT INTO "rag_versions" VALUES('ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','85ed0d183bf8578225165d7ab945267bfb2200d15fddf6f60fdb8f049b2e7d38','media.2026-12-26.000',1798328380638306,'orchard',0,NULL,'28733b8c1d48f0848635141a4f7b18a2ea12c84c27bbfd9d6b75bea05a424408',NULL,'{"key": ["orchard", "media", "a.txt"], "digest": "85ed0d183bf8578225165d7ab945267bfb2200d15fddf6f60fdb8f049b2e7d38", "receipt": 1798328380641063, "event_type": "ingest.object.seen", "effect": "create", "occurred_at": 1798328380638306, "arrived_at": 1798328380638306, "position": 0, "via": "scan", "visibility": "public", "lists_attachments": false, "media": {"id": "a.txt", "disk": "default", "key": "orchard/a.txt", "content_type": null, "owner_type": null, "owner_id": null, "collection": null, "tenant_ref": "orchard", "size": 11}, "etag": "11-1798328380597604410/1798328380597604410"}',NULL);
INSERT INTO "rag_versions" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','a68ca6c56cf57e1418b87487aaf25215e475bf98514b5dfa9006eaac92349676','events.2026-12-26.000',1772442000000000,'orchard',0,NULL,NULL,NULL,'{"key": ["orchard", "doc", "d"], "digest": "a68ca6c56cf57e1418b87487aaf25215e475bf98514b5dfa9006eaac92349676", "receipt": 1798328384362836, "event_type": "doc.upsert", "effect": "create", "occurred_at": 1772442000000000, "arrived_at": 1798328384362495, "position": 1, "via": "event", "lists_attachments": false}',NULL);
INSERT INTO "rag_versions" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','f927ce655ac78f7258920605281ce42807e71d763eef1ef437ee6d4b00fc9740','events.2026-12-26.000',1772442001000000,'orchard',0,NULL,NULL,NULL,'{"key": ["orchard", "doc", "d"], "digest": "f927ce655ac78f7258920605281ce42807e71d763eef1ef437ee6d4b00fc9740", "receipt": 1798328384362837, "event_type": "doc.upsert", "effect": "create", "occurred_at": 1772442001000000, "arrived_at": 1798328384362495, "position": 2, "via": "event", "lists_attachments": false}',NULL);
INSERT INTO "rag_versions" VALUES('0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','e12de9d4dab0ef1565c7ee6988567ce21706b67566647059849e874d50ecceca','events.2026-12-26.000',1772442000000000,'orchard',0,NULL,NULL,NULL,'{"key": ["orchard", "message", "m"], "digest": "e12de9d4dab0ef1565c7ee6988567ce21706b67566647059849e874d50ecceca", "receipt": 1798328384362838, "event_type": "message.created", "effect": "create", "occurred_at": 1772442000000000, "arrived_at": 1798328384362495, "position": 3, "via": "event", "visibility": "team", "lists_attachments": false}',NULL);
INSERT INTO "rag_versions" VALUES('b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57','843f14e0fbeb29fc891703a7690035ebc17212ba14a5ebad3eef2c128b202a50','events.2026-12-26.000',1772442000000000,'orchard',0,NULL,NULL,NULL,'{"key": ["orchard", "doc", "gone"], "digest": "843f14e0fbeb29fc891703a7690035ebc17212ba14a5ebad3eef2c128b202a50", "receipt": 1798328384362839, "event_type": "doc.upsert", "effect": "create", "occurred_at": 1772442000000000, "arrived_at": 1798328384362495, "position": 4, "via": "event", "lists_attachments": false}',NULL);
INSERT INTO "rag_versions" VALUES('b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57','43ed383d00d1ae7761c97ff2b75ae9ca257f1924e3bd39e5b8eba45caf1638c5','events.2026-12-26.000',1772442001000000,'orchard',0,NULL,NULL,NULL,'{"key": ["orchard", "doc", "gone"], "digest": "43ed383d00d1ae7761c97ff2b75ae9ca257f1924e3bd39e5b8eba45caf1638c5", "receipt": 1798328384362840, "event_type": "doc.deleted", "effect": "delete", "occurred_at": 1772442001000000, "arrived_at": 1798328384362495, "position": 5, "via": "event", "lists_attachments": false}',NULL);
CREATE TABLE rag_work (
	document TEXT NOT NULL, 
	target TEXT NOT NULL, 
	partition TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	weight BIGINT NOT NULL, 
	position BIGINT NOT NULL, 
	token BIGINT NOT NULL, 
	forced BOOLEAN NOT NULL, 
	since BIGINT NOT NULL, 
	not_before BIGINT NOT NULL, 
	failures INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	lease TEXT, 
	stage TEXT, 
	percent INTEGER, 
	reason TEXT, 
	team_id TEXT DEFAULT '' NOT NULL, 
	suspected_at BIGINT, 
	company INTEGER, 
	upkeep BOOLEAN, 
	PRIMARY KEY (document, target)
);
CREATE INDEX ix_rag_segments_partition ON rag_segments (partition);
CREATE INDEX ix_rag_events_segment ON rag_events (segment);
CREATE INDEX ix_rag_events_digest ON rag_events (digest);
CREATE INDEX ix_rag_events_disposition ON rag_events (disposition);
CREATE INDEX ix_rag_events_event_id ON rag_events (event_id) WHERE event_id IS NOT NULL;
CREATE INDEX ix_rag_events_document ON rag_events (document) WHERE document IS NOT NULL;
CREATE INDEX ix_rag_versions_channel_id ON rag_versions (channel_id, team_id) WHERE channel_id IS NOT NULL;
CREATE INDEX ix_rag_versions_occurred_at ON rag_versions (occurred_at);
CREATE INDEX ix_rag_versions_partition ON rag_versions (partition);
CREATE INDEX ix_rag_versions_parent ON rag_versions (parent) WHERE parent IS NOT NULL;
CREATE INDEX ix_rag_versions_object ON rag_versions (object) WHERE object IS NOT NULL;
CREATE INDEX ix_rag_named_files ON rag_named_files (file);
CREATE INDEX ix_rag_channels_relabelling ON rag_channels (team_id, relabelling) WHERE relabelling = 1;
CREATE INDEX ix_rag_documents_source ON rag_documents (source_id);
CREATE INDEX ix_rag_documents_team ON rag_documents (team_id, position);
CREATE INDEX ix_rag_documents_conversation ON rag_documents (conversation, turn) WHERE conversation IS NOT NULL;
CREATE INDEX ix_rag_documents_partition ON rag_documents (partition);
CREATE INDEX ix_rag_documents_answers ON rag_documents (answers, turn) WHERE answers IS NOT NULL;
CREATE INDEX ix_rag_documents_outcome ON rag_documents (outcome);
CREATE INDEX ix_rag_work_turns ON rag_work (target, queue, team_id, position);
CREATE INDEX ix_rag_work_lease ON rag_work (lease, target, position, document) WHERE lease IS NOT NULL;
CREATE INDEX ix_rag_tokens_hash ON rag_tokens (hash);
COMMIT;
