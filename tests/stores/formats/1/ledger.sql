BEGIN TRANSACTION;
CREATE TABLE rag_activity (
	minute BIGINT NOT NULL, 
	finished INTEGER NOT NULL, 
	backlog INTEGER NOT NULL, 
	PRIMARY KEY (minute)
);
INSERT INTO "rag_activity" VALUES(1798233780000000,5,0);
CREATE TABLE rag_cuts (
	document TEXT NOT NULL, 
	generation TEXT NOT NULL, 
	basis TEXT NOT NULL, 
	chunks INTEGER NOT NULL, 
	note TEXT, 
	PRIMARY KEY (document, generation)
);
INSERT INTO "rag_cuts" VALUES('ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','stored_35470adf_g1','d0a4a8637fd58c244b7cffa41347597206156cf1d9355499e315dd62168488a6',1,NULL);
INSERT INTO "rag_cuts" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','stored_35470adf_g1','9d50b800988f31ca2e53e2d892f7271935513b4aef39e95bb15e492dae32c6e4',1,NULL);
INSERT INTO "rag_cuts" VALUES('0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','stored_35470adf_g1','a77ce1e4026dad00de26a3e9def910476339d3a127b33230eb70c528c9e68265',1,NULL);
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
	PRIMARY KEY (id)
);
INSERT INTO "rag_documents" VALUES('ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','orchard','media','a.txt','media.2026-12-25.000','files',11,1798233809557806,1,'public','{"key": ["orchard", "media", "a.txt"], "digest": "d6209f73d3cada19377a8a3d34fc80d43e365272946d189f708ed34c87a490f4", "receipt": 1798233809557806, "source_type": "media", "created_at": 1798233809554947, "visibility": "public", "content": "123cbeb3805ed3dae4f73b180455bf88309e820cc0815c55b003a772fe2d8211", "title": "a.txt", "media": {"id": "a.txt", "disk": "default", "key": "orchard/a.txt", "content_type": null, "owner_type": null, "owner_id": null, "collection": null, "tenant_ref": "orchard", "size": null}}','Indexed',NULL,NULL,NULL,NULL);
INSERT INTO "rag_documents" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','orchard','doc','d','events.2026-12-25.000','history',155,1798233810050067,1,'public','{"key": ["orchard", "doc", "d"], "digest": "f927ce655ac78f7258920605281ce42807e71d763eef1ef437ee6d4b00fc9740", "receipt": 1798233810050067, "source_type": "doc", "created_at": 1772442001000000, "visibility": "public", "content": "16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4", "tags": ["t", "doc"], "topics": ["t"]}','Indexed',NULL,NULL,NULL,NULL);
INSERT INTO "rag_documents" VALUES('0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','orchard','message','m','events.2026-12-25.000','history',186,1798233810050068,1,'team','{"key": ["orchard", "message", "m"], "digest": "a08b6123fc5f98fa580599723d9061a390a3390c88382411f45107379d87ddf3", "receipt": 1798233810050068, "source_type": "message", "created_at": 1772442000000000, "visibility": "team", "content": "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824", "user_id": "u", "tags": ["chat"]}','Indexed',NULL,NULL,NULL,NULL);
INSERT INTO "rag_documents" VALUES('b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57','orchard','doc','gone','events.2026-12-25.000','history',126,1798233810050069,1,'public',NULL,'Deleted',NULL,NULL,NULL,NULL);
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
INSERT INTO "rag_erasures" VALUES('630657ce00d0270b93e0cc6a30f4ab65b2dd46209d815cab43b1ff95ae95a4c5',1798233810271232,NULL);
INSERT INTO "rag_erasures" VALUES('bdc967c22cb75c3bf7f807016a9940e1eb1e4e569d8641253d1ba5990d52406a',1798233810271232,NULL);
INSERT INTO "rag_erasures" VALUES('510a03ac80f67d6709a9c6a6f1c24ce1571839ec51ebdf1516b8f79850b4fd35',1798233810271232,'public');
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
	PRIMARY KEY (receipt)
);
INSERT INTO "rag_events" VALUES(1798233809557806,'segments/media.2026-12-25.000/1798233809557806-69719fa6.parquet','d6209f73d3cada19377a8a3d34fc80d43e365272946d189f708ed34c87a490f4','version',1798233809554947,1,'ingest.object.seen',NULL,'ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','orchard',NULL,NULL);
INSERT INTO "rag_events" VALUES(1798233810050066,'segments/events.2026-12-25.000/1798233810050066-71dbace6.parquet','a68ca6c56cf57e1418b87487aaf25215e475bf98514b5dfa9006eaac92349676','version',1772442000000000,1,'doc.upsert',NULL,'fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','orchard',NULL,NULL);
INSERT INTO "rag_events" VALUES(1798233810050067,'segments/events.2026-12-25.000/1798233810050066-71dbace6.parquet','f927ce655ac78f7258920605281ce42807e71d763eef1ef437ee6d4b00fc9740','version',1772442001000000,1,'doc.upsert',NULL,'fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','orchard',NULL,NULL);
INSERT INTO "rag_events" VALUES(1798233810050068,'segments/events.2026-12-25.000/1798233810050066-71dbace6.parquet','a08b6123fc5f98fa580599723d9061a390a3390c88382411f45107379d87ddf3','version',1772442000000000,1,'message.created',NULL,'0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','orchard','u',NULL);
INSERT INTO "rag_events" VALUES(1798233810050069,'segments/events.2026-12-25.000/1798233810050066-71dbace6.parquet','43ed383d00d1ae7761c97ff2b75ae9ca257f1924e3bd39e5b8eba45caf1638c5','version',1772442001000000,1,'doc.deleted',NULL,'b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57','orchard',NULL,NULL);
INSERT INTO "rag_events" VALUES(1798233810050071,'segments/events.2026-12-25.000/1798233810050066-71dbace6.parquet','f526795c95399cea27c055c842c3d6ab018ed0fa4f66f701c28ab22dec28237b','dead-letter',1798233810049827,0,NULL,NULL,NULL,NULL,NULL,'broken JSON: Expecting value at character 0');
CREATE TABLE rag_facts (
	name TEXT NOT NULL, 
	value JSON, 
	PRIMARY KEY (name)
);
INSERT INTO "rag_facts" VALUES('installation','"35470adf8ca8456c"');
INSERT INTO "rag_facts" VALUES('rebuilding','false');
INSERT INTO "rag_facts" VALUES('scan','{"held": null, "due": 0}');
INSERT INTO "rag_facts" VALUES('last_generation',1);
INSERT INTO "rag_facts" VALUES('own_store','false');
INSERT INTO "rag_facts" VALUES('unfinished_erasure','false');
CREATE TABLE rag_format (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "rag_format" VALUES('1');
CREATE TABLE rag_generations (
	name TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	model JSON NOT NULL, 
	chunk_tokens INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	note TEXT, 
	retired_at BIGINT, 
	PRIMARY KEY (name)
);
INSERT INTO "rag_generations" VALUES('stored_35470adf_g1',1,'{"name": "fake-4", "identity": "fake-4-4", "dimension": 4, "max_tokens": 510, "query_prompt": ""}',256,'live',NULL,NULL);
CREATE TABLE rag_leases (
	id TEXT NOT NULL, 
	purpose TEXT NOT NULL, 
	started_at BIGINT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	run_id TEXT, 
	writing JSON, 
	PRIMARY KEY (id)
);
CREATE TABLE rag_objects (
	disk TEXT NOT NULL, 
	"key" BLOB NOT NULL, 
	etag TEXT NOT NULL, 
	missing BOOLEAN NOT NULL, 
	PRIMARY KEY (disk, "key")
);
INSERT INTO "rag_objects" VALUES('default',X'6F7263686172642F612E747874','11-1798233809519197970/1798233809519197970',0);
CREATE TABLE rag_outbox (
	id INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	body JSON NOT NULL, 
	created_at BIGINT NOT NULL, 
	document TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "rag_outbox" VALUES(1,'rag.document.indexed','{"event_type": "rag.document.indexed", "team_id": "orchard", "kind": "media", "status": "Indexed", "chunks_count": 1, "source_id": "a.txt", "reason": null, "occurred_at": "2026-12-25T21:23:30.038901+00:00", "media_id": "a.txt", "chunks": 1, "owner_type": null, "owner_id": null, "collection": null}',1798233810038971,'ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a');
INSERT INTO "rag_outbox" VALUES(2,'rag.media.ingested','{"event_type": "rag.media.ingested", "team_id": "orchard", "kind": "media", "status": "Indexed", "chunks_count": 1, "source_id": "a.txt", "reason": null, "occurred_at": "2026-12-25T21:23:30.038901+00:00", "media_id": "a.txt", "chunks": 1, "owner_type": null, "owner_id": null, "collection": null}',1798233810038973,'ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a');
INSERT INTO "rag_outbox" VALUES(3,'rag.document.removed','{"event_type": "rag.document.removed", "team_id": "orchard", "kind": "doc", "status": "Deleted", "chunks_count": 0, "source_id": "gone", "reason": null, "occurred_at": "2026-12-25T21:23:30.105681+00:00"}',1798233810105765,'b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57');
INSERT INTO "rag_outbox" VALUES(5,'rag.document.indexed','{"event_type": "rag.document.indexed", "team_id": "orchard", "kind": "message", "status": "Indexed", "chunks_count": 1, "source_id": "m", "reason": null, "occurred_at": "2026-12-25T21:23:30.262205+00:00"}',1798233810262307,'0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7');
INSERT INTO "rag_outbox" VALUES(6,'rag.document.indexed','{"event_type": "rag.document.indexed", "team_id": "orchard", "kind": "doc", "status": "Indexed", "chunks_count": 1, "source_id": "d", "reason": null, "occurred_at": "2026-12-25T21:23:30.262265+00:00"}',1798233810262309,'fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c');
CREATE TABLE rag_partitions (
	"key" TEXT NOT NULL, 
	events INTEGER NOT NULL, 
	first_event_at BIGINT, 
	last_event_at BIGINT, 
	PRIMARY KEY ("key")
);
INSERT INTO "rag_partitions" VALUES('media.2026-12-25.000',1,1798233809554947,1798233809554947);
INSERT INTO "rag_partitions" VALUES('events.2026-12-25.000',6,1772442000000000,1772442001000000);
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
	PRIMARY KEY (document, generation, place)
);
INSERT INTO "rag_passages" VALUES('ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','stored_35470adf_g1',0,'552b49dcb23b4558021df8fda10272de45986bce69dd80283fc0b2a2fa57c209',3,NULL,NULL,NULL,'from a file');
INSERT INTO "rag_passages" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','stored_35470adf_g1',0,'16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4',1,NULL,NULL,NULL,'second');
INSERT INTO "rag_passages" VALUES('0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','stored_35470adf_g1',0,'2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824',1,NULL,NULL,NULL,'hello');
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
INSERT INTO "rag_segments" VALUES('segments/media.2026-12-25.000/1798233809557806-69719fa6.parquet','media.2026-12-25.000','043530d1d559c4757a508b8a5bdce67f5554b5197dfe4a91299094efc39d0b92',1,227);
INSERT INTO "rag_segments" VALUES('segments/events.2026-12-25.000/1798233810050066-71dbace6.parquet','events.2026-12-25.000','0ba0e6315ad154bf8db4adea6cc9da79a1815181f6f8dde392341da0da6b84ee',5,612);
CREATE TABLE rag_tokens (
	id TEXT NOT NULL, 
	hash TEXT NOT NULL, 
	team_id TEXT, 
	visibilities JSON NOT NULL, 
	created_at BIGINT NOT NULL, 
	revoked_at BIGINT, 
	PRIMARY KEY (id)
);
CREATE TABLE rag_vectors (
	text_hash TEXT NOT NULL, 
	model TEXT NOT NULL, 
	stored_at BIGINT NOT NULL, 
	vector BLOB NOT NULL, 
	PRIMARY KEY (text_hash, model)
);
INSERT INTO "rag_vectors" VALUES('552b49dcb23b4558021df8fda10272de45986bce69dd80283fc0b2a2fa57c209','fake-4-4',1798233809789951,X'4FF3643FFE53EA39FE53EA399B10E53E');
INSERT INTO "rag_vectors" VALUES('2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824','fake-4-4',1798233810124187,X'DDF0823ADDF0823AE8FF7F3FDDF0823A');
INSERT INTO "rag_vectors" VALUES('16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4','fake-4-4',1798233810124189,X'DDF0823AE8FF7F3FDDF0823ADDF0823A');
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
	PRIMARY KEY (document, digest)
);
INSERT INTO "rag_versions" VALUES('ce41e6796573ec4362890a09925712745bb2d2d59767b12073903fa77d18e54a','d6209f73d3cada19377a8a3d34fc80d43e365272946d189f708ed34c87a490f4','media.2026-12-25.000',1798233809554947,'orchard',0,NULL,'28733b8c1d48f0848635141a4f7b18a2ea12c84c27bbfd9d6b75bea05a424408',NULL,'{"key": ["orchard", "media", "a.txt"], "digest": "d6209f73d3cada19377a8a3d34fc80d43e365272946d189f708ed34c87a490f4", "receipt": 1798233809557806, "event_type": "ingest.object.seen", "effect": "create", "occurred_at": 1798233809554947, "arrived_at": 1798233809554947, "position": 0, "via": "scan", "visibility": "public", "lists_attachments": false, "media": {"id": "a.txt", "disk": "default", "key": "orchard/a.txt", "content_type": null, "owner_type": null, "owner_id": null, "collection": null, "tenant_ref": "orchard", "size": 11}, "etag": "11-1798233809519197970/1798233809519197970"}');
INSERT INTO "rag_versions" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','a68ca6c56cf57e1418b87487aaf25215e475bf98514b5dfa9006eaac92349676','events.2026-12-25.000',1772442000000000,'orchard',0,NULL,NULL,NULL,'{"key": ["orchard", "doc", "d"], "digest": "a68ca6c56cf57e1418b87487aaf25215e475bf98514b5dfa9006eaac92349676", "receipt": 1798233810050066, "event_type": "doc.upsert", "effect": "create", "occurred_at": 1772442000000000, "arrived_at": 1798233810049827, "position": 1, "via": "event", "lists_attachments": false}');
INSERT INTO "rag_versions" VALUES('fed556861ac63828009e0770c408c2a5bfb57246bd9b9803fc39bbed3c6d231c','f927ce655ac78f7258920605281ce42807e71d763eef1ef437ee6d4b00fc9740','events.2026-12-25.000',1772442001000000,'orchard',0,NULL,NULL,NULL,'{"key": ["orchard", "doc", "d"], "digest": "f927ce655ac78f7258920605281ce42807e71d763eef1ef437ee6d4b00fc9740", "receipt": 1798233810050067, "event_type": "doc.upsert", "effect": "create", "occurred_at": 1772442001000000, "arrived_at": 1798233810049827, "position": 2, "via": "event", "lists_attachments": false}');
INSERT INTO "rag_versions" VALUES('0decb6b9284b77ee003f6b464b1aef139d6a02ec5932d9e20a23b967a82540a7','a08b6123fc5f98fa580599723d9061a390a3390c88382411f45107379d87ddf3','events.2026-12-25.000',1772442000000000,'orchard',0,'u',NULL,NULL,'{"key": ["orchard", "message", "m"], "digest": "a08b6123fc5f98fa580599723d9061a390a3390c88382411f45107379d87ddf3", "receipt": 1798233810050068, "event_type": "message.created", "effect": "create", "occurred_at": 1772442000000000, "arrived_at": 1798233810049827, "position": 3, "via": "event", "visibility": "team", "user_id": "u", "lists_attachments": false}');
INSERT INTO "rag_versions" VALUES('b882b08ac5041a3bb33b213c33ee6fac8441a7147afde6f5339b360a69eafd57','43ed383d00d1ae7761c97ff2b75ae9ca257f1924e3bd39e5b8eba45caf1638c5','events.2026-12-25.000',1772442001000000,'orchard',0,NULL,NULL,NULL,'{"key": ["orchard", "doc", "gone"], "digest": "43ed383d00d1ae7761c97ff2b75ae9ca257f1924e3bd39e5b8eba45caf1638c5", "receipt": 1798233810050069, "event_type": "doc.deleted", "effect": "delete", "occurred_at": 1772442001000000, "arrived_at": 1798233810049827, "position": 4, "via": "event", "lists_attachments": false}');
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
	PRIMARY KEY (document, target)
);
CREATE INDEX ix_rag_segments_partition ON rag_segments (partition);
CREATE INDEX ix_rag_events_event_id ON rag_events (event_id) WHERE event_id IS NOT NULL;
CREATE INDEX ix_rag_events_document ON rag_events (document) WHERE document IS NOT NULL;
CREATE INDEX ix_rag_events_segment ON rag_events (segment);
CREATE INDEX ix_rag_events_digest ON rag_events (digest);
CREATE INDEX ix_rag_events_disposition ON rag_events (disposition);
CREATE INDEX ix_rag_versions_partition ON rag_versions (partition);
CREATE INDEX ix_rag_versions_parent ON rag_versions (parent) WHERE parent IS NOT NULL;
CREATE INDEX ix_rag_versions_occurred_at ON rag_versions (occurred_at);
CREATE INDEX ix_rag_versions_object ON rag_versions (object) WHERE object IS NOT NULL;
CREATE INDEX ix_rag_documents_outcome ON rag_documents (outcome);
CREATE INDEX ix_rag_documents_team ON rag_documents (team_id, position);
CREATE INDEX ix_rag_documents_partition ON rag_documents (partition);
CREATE INDEX ix_rag_documents_source ON rag_documents (source_id);
CREATE INDEX ix_rag_work_target ON rag_work (target, queue);
CREATE INDEX ix_rag_work_lease ON rag_work (lease, target, position, document) WHERE lease IS NOT NULL;
CREATE INDEX ix_rag_tokens_hash ON rag_tokens (hash);
COMMIT;
