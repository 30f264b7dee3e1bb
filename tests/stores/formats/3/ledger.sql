BEGIN TRANSACTION;
CREATE TABLE rag_access_log (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	actor TEXT NOT NULL, 
	action TEXT NOT NULL, 
	details JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "rag_access_log" VALUES(1,1798719949427729,'python','erased','{"team_id":"orchard","source_sha256":"1dd9fb612aac31eccdb1690a1ce14107cc79e9c70e2fc1485bf238b026c4f8dc","documents":1}');
CREATE TABLE rag_activity (
	minute BIGINT NOT NULL, 
	finished INTEGER NOT NULL, 
	backlog INTEGER NOT NULL, 
	delays JSON, 
	PRIMARY KEY (minute)
);
INSERT INTO "rag_activity" VALUES(1798719900000000,5,0,'[0,0,1,3,0,0,1,0,0,0,0,0]');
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
	described BOOLEAN DEFAULT 0 NOT NULL, 
	kept_open BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (team_id, channel_id)
);
INSERT INTO "rag_channels" VALUES('orchard','c','{"name":["01017724420000000000000000000000000000000000000000000000000000000000000000000","board",null],"private":["01017724420000000001000000000000000000000000000000000000000000000000000000000",true,null],"create":["01017724420000000000000000000000000000000000000000000000000000000000000000000",true,null]}','board',1,0,'',0,0,1,0);
CREATE TABLE rag_cuts (
	document TEXT NOT NULL, 
	generation TEXT NOT NULL, 
	basis TEXT NOT NULL, 
	chunks INTEGER NOT NULL, 
	note TEXT, 
	chunker TEXT, 
	PRIMARY KEY (document, generation)
)
 WITHOUT ROWID

;
INSERT INTO "rag_cuts" VALUES(X'0DECB6B9284B77EE003F6B464B1AEF139D6A02EC5932D9E20A23B967A82540A7','stored_0844770d_g1',X'7611249CB35A07BBCF6BEA5300DB2752A59DFB5EE677D8EF2A2CFFB8ABBD3F8A',1,NULL,X'368A48E80C91C720');
INSERT INTO "rag_cuts" VALUES(X'CE41E6796573EC4362890A09925712745BB2D2D59767B12073903FA77D18E54A','stored_0844770d_g1',X'3DA65FF60E910178FDBD4BE152E78CEF5533619E1882FB48B9850F487275D9D7',1,NULL,X'368A48E80C91C720');
INSERT INTO "rag_cuts" VALUES(X'FED556861AC63828009E0770C408C2A5BFB57246BD9B9803FC39BBED3C6D231C','stored_0844770d_g1',X'9D50B800988F31CA2E53E2D892F7271935513B4AEF39E95BB15E492DAE32C6E4',1,NULL,X'368A48E80C91C720');
CREATE TABLE rag_damage (
	target TEXT NOT NULL, 
	document TEXT NOT NULL, 
	missing INTEGER NOT NULL, 
	stale INTEGER NOT NULL, 
	orphaned INTEGER NOT NULL, 
	seen_at BIGINT NOT NULL, 
	PRIMARY KEY (target, document)
);
CREATE TABLE rag_describing_teams (
	team_id TEXT NOT NULL, 
	PRIMARY KEY (team_id)
);
INSERT INTO "rag_describing_teams" VALUES('orchard');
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
INSERT INTO "rag_documents" VALUES(X'CE41E6796573EC4362890A09925712745BB2D2D59767B12073903FA77D18E54A','orchard','media','a.txt','media.2026-12-31.000','files',11,1798719941714302,1,'public','{"key":["orchard","media","a.txt"],"digest":"cb835c9c086929709f8a2381246d464477e88c334a48528bb765cc7f38983173","receipt":1798719941714302,"source_type":"media","created_at":1798719941697755,"content":"2892c67fd316c5178fe2e7c31a81b973afdf4d995a1113679b502931461df383","title":"a.txt","media":{"id":"a.txt","disk":"default","key":"orchard/a.txt","content_type":null,"owner_type":null,"owner_id":null,"collection":null,"tenant_ref":"orchard","size":null},"visibility":"public"}','Indexed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rag_documents" VALUES(X'FED556861AC63828009E0770C408C2A5BFB57246BD9B9803FC39BBED3C6D231C','orchard','doc','d','events.2026-12-31.000','history',140,1798719948597677,1,'public','{"first_at":1772442000000000,"key":["orchard","doc","d"],"digest":"67879b2dccac6491ccb7deca80128f575e5bf7f355a44ce06084d4721d4a204f","receipt":1798719948597677,"source_type":"doc","created_at":1772442001000000,"content":"16367aacb67a4a017c8da8ab95682ccb390863780f7114dda0a0e0c55644c7c4","visibility":"public"}','Indexed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rag_documents" VALUES(X'B882B08AC5041A3BB33B213C33EE6FAC8441A7147AFDE6F5339B360A69EAFD57','orchard','doc','gone','events.2026-12-31.000','history',126,1798719948597679,1,'public',NULL,'Deleted',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "rag_documents" VALUES(X'0DECB6B9284B77EE003F6B464B1AEF139D6A02EC5932D9E20A23B967A82540A7','orchard','message','m','events.2026-12-31.000','history',172,1798719948597681,1,'team','{"visibility":"team","key":["orchard","message","m"],"digest":"39062b17a164bd3cd097ac813a83a3a353e8bd3ef3b14e5f644829e920f4a545","receipt":1798719948597681,"source_type":"message","created_at":1772442000000000,"content":"ccc0e8da6b80e08e80d75a89afe11e8f2d5cd0f29a10f782104ca5f2648e8903","tags":["chat"]}','Indexed',NULL,NULL,NULL,NULL,NULL,'4fcb91ca2aff6b501a01af54','1017724420000000000001m',NULL,NULL);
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
INSERT INTO "rag_erasures" VALUES('bdc967c22cb75c3bf7f807016a9940e1eb1e4e569d8641253d1ba5990d52406a',1798719949366931,NULL);
INSERT INTO "rag_erasures" VALUES('510a03ac80f67d6709a9c6a6f1c24ce1571839ec51ebdf1516b8f79850b4fd35',1798719949366931,'public');
INSERT INTO "rag_erasures" VALUES('630657ce00d0270b93e0cc6a30f4ab65b2dd46209d815cab43b1ff95ae95a4c5',1798719949366931,NULL);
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
INSERT INTO "rag_events" VALUES(1798719941714302,'segments/media.2026-12-31.000/1798719941714302-b2f955e5.parquet',X'CB835C9C086929709F8A2381246D464477E88C334A48528BB765CC7F38983173','version',1798719941697755,1,'ingest.object.seen',NULL,X'CE41E6796573EC4362890A09925712745BB2D2D59767B12073903FA77D18E54A','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798719948597673,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'509F7DB6053AA78C93832249B44A0DEC549695DD50FD9CAF63FA7271B132FAB9','version',1772442000000000,1,'channel.created',NULL,NULL,'orchard',NULL,NULL,'c');
INSERT INTO "rag_events" VALUES(1798719948597674,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'DD55614205F1CD5827F643E620AD3E47B9C93409783C23AC90DD644BCE08F5E7','version',1772442000000000,1,'channel.member.added',NULL,NULL,'orchard',NULL,NULL,'c');
INSERT INTO "rag_events" VALUES(1798719948597675,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'EE219B885B897BFEDD01D1E20AC93A8493242A9724DA59DF5A979AD2B4F6B9A3','version',1772442000000000,1,'user.updated',NULL,NULL,'orchard','ada',NULL,NULL);
INSERT INTO "rag_events" VALUES(1798719948597676,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'A68CA6C56CF57E1418B87487AAF25215E475BF98514B5DFA9006EAAC92349676','version',1772442000000000,1,'doc.upsert',NULL,X'FED556861AC63828009E0770C408C2A5BFB57246BD9B9803FC39BBED3C6D231C','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798719948597677,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'67879B2DCCAC6491CCB7DECA80128F575E5BF7F355A44CE06084D4721D4A204F','version',1772442001000000,1,'doc.upsert',NULL,X'FED556861AC63828009E0770C408C2A5BFB57246BD9B9803FC39BBED3C6D231C','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798719948597678,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'E5A7781B344FA8F2C6BDF9EEC8D899D921BFF50D6240B6E967340EC9FE6BC3C0','version',1772442000000000,1,'doc.upsert',NULL,X'B882B08AC5041A3BB33B213C33EE6FAC8441A7147AFDE6F5339B360A69EAFD57','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798719948597679,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'F9CBF4832090D5BA3E466B903921C4CD473B332CF0938DAB0ED8752B53EB45F4','version',1772442002000000,1,'doc.deleted',NULL,X'B882B08AC5041A3BB33B213C33EE6FAC8441A7147AFDE6F5339B360A69EAFD57','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798719948597681,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'39062B17A164BD3CD097AC813A83A3A353E8BD3EF3B14E5F644829E920F4A545','version',1772442000000000,1,'message.created',NULL,X'0DECB6B9284B77EE003F6B464B1AEF139D6A02EC5932D9E20A23B967A82540A7','orchard',NULL,NULL,NULL);
INSERT INTO "rag_events" VALUES(1798719948597682,'segments/events.2026-12-31.000/1798719948597673-555886b6.parquet',X'BE302461CDA285DB3ED2D45FB767B23E08CA8808B35A638009937DF22B332D73','dead-letter',1798719948597219,0,NULL,NULL,NULL,NULL,NULL,'broken JSON: Expecting property name enclosed in double quotes at character 1',NULL);
CREATE TABLE rag_facts (
	name TEXT NOT NULL, 
	value JSON, 
	PRIMARY KEY (name)
);
INSERT INTO "rag_facts" VALUES('installation','"0844770d3a684100"');
INSERT INTO "rag_facts" VALUES('rebuilding','false');
INSERT INTO "rag_facts" VALUES('lake_position',3);
INSERT INTO "rag_facts" VALUES('scan','{"held":null,"due":0}');
INSERT INTO "rag_facts" VALUES('last_generation',1);
INSERT INTO "rag_facts" VALUES('own_store','false');
INSERT INTO "rag_facts" VALUES('delays','[[0,0,1,3,0,0,1,0,0,0,0,0],9.454419,1798719949322225]');
INSERT INTO "rag_facts" VALUES('unfinished_erasure','false');
CREATE TABLE rag_format (
	version_num VARCHAR(32) NOT NULL, 
	PRIMARY KEY (version_num)
);
INSERT INTO "rag_format" VALUES('3');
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
INSERT INTO "rag_generations" VALUES('stored_0844770d_g1',1,'{"name":"fake-4","identity":"fake-4-4","dimension":4,"max_tokens":510,"query_prompt":""}',256,'live',NULL,NULL,'{"version":4,"chunker":"368a48e80c91c720"}');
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
	yields_to TEXT, 
	PRIMARY KEY (team_id, user_id, channel_id)
);
INSERT INTO "rag_members" VALUES('orchard','ada','c','01017724420000000000000000000000000000000000000000000000000000000000000000000',1,NULL);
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
INSERT INTO "rag_objects" VALUES('default',X'6F7263686172642F612E747874','11-1798719941553485725/1798719941553485725',0);
CREATE TABLE rag_outbox (
	id INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	body JSON NOT NULL, 
	created_at BIGINT NOT NULL, 
	document TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "rag_outbox" VALUES(1,'rag.document.indexed','{"team_id":"orchard","kind":"media","status":"Indexed","chunks_count":1,"source_id":"a.txt","reason":null,"media_id":"a.txt","chunks":1,"owner_type":null,"owner_id":null,"collection":null}',1798719948562244,X'CE41E6796573EC4362890A09925712745BB2D2D59767B12073903FA77D18E54A');
INSERT INTO "rag_outbox" VALUES(2,'rag.media.ingested','{"team_id":"orchard","kind":"media","status":"Indexed","chunks_count":1,"source_id":"a.txt","reason":null,"media_id":"a.txt","chunks":1,"owner_type":null,"owner_id":null,"collection":null}',1798719948562249,X'CE41E6796573EC4362890A09925712745BB2D2D59767B12073903FA77D18E54A');
INSERT INTO "rag_outbox" VALUES(3,'rag.document.removed','{"team_id":"orchard","kind":"doc","status":"Deleted","chunks_count":0,"source_id":"gone","reason":null}',1798719949005252,X'B882B08AC5041A3BB33B213C33EE6FAC8441A7147AFDE6F5339B360A69EAFD57');
INSERT INTO "rag_outbox" VALUES(5,'rag.document.indexed','{"team_id":"orchard","kind":"message","status":"Indexed","chunks_count":1,"source_id":"m","reason":null}',1798719949320856,X'0DECB6B9284B77EE003F6B464B1AEF139D6A02EC5932D9E20A23B967A82540A7');
INSERT INTO "rag_outbox" VALUES(6,'rag.document.indexed','{"team_id":"orchard","kind":"doc","status":"Indexed","chunks_count":1,"source_id":"d","reason":null}',1798719949320860,X'FED556861AC63828009E0770C408C2A5BFB57246BD9B9803FC39BBED3C6D231C');
CREATE TABLE rag_partitions (
	"key" TEXT NOT NULL, 
	events INTEGER NOT NULL, 
	first_event_at BIGINT, 
	last_event_at BIGINT, 
	PRIMARY KEY ("key")
);
INSERT INTO "rag_partitions" VALUES('media.2026-12-31.000',1,1798719941697755,1798719941697755);
INSERT INTO "rag_partitions" VALUES('events.2026-12-31.000',10,1772442000000000,1772442002000000);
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
INSERT INTO "rag_passages" VALUES(X'CE41E6796573EC4362890A09925712745BB2D2D59767B12073903FA77D18E54A','stored_0844770d_g1',0,X'552B49DCB23B4558021DF8FDA10272DE45986BCE69DD80283FC0B2A2FA57C209',3,NULL,NULL,NULL,'from a file',NULL);
INSERT INTO "rag_passages" VALUES(X'FED556861AC63828009E0770C408C2A5BFB57246BD9B9803FC39BBED3C6D231C','stored_0844770d_g1',0,X'16367AACB67A4A017C8DA8AB95682CCB390863780F7114DDA0A0E0C55644C7C4',1,NULL,NULL,NULL,'second',NULL);
INSERT INTO "rag_passages" VALUES(X'0DECB6B9284B77EE003F6B464B1AEF139D6A02EC5932D9E20A23B967A82540A7','stored_0844770d_g1',0,X'CCC0E8DA6B80E08E80D75A89AFE11E8F2D5CD0F29A10F782104CA5F2648E8903',1,NULL,NULL,NULL,'written',NULL);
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
	first_receipt BIGINT, 
	last_receipt BIGINT, 
	PRIMARY KEY (path)
);
INSERT INTO "rag_segments" VALUES('segments/media.2026-12-31.000/1798719941714302-b2f955e5.parquet','media.2026-12-31.000','0e566f8f31c070e04d858c35b07f6cf7802c0e443da80a2c3affe75b2b7b16b2',1,227,1798719941714302,1798719941714302);
INSERT INTO "rag_segments" VALUES('segments/events.2026-12-31.000/1798719948597673-555886b6.parquet','events.2026-12-31.000','4cd1465d79617e0703eb037a4ba70280b20e11f9d9d7eb3e6e1de6e5b063011d',9,1190,1798719948597673,1798719948597682);
CREATE TABLE rag_sessions (
	hash TEXT NOT NULL, 
	holder TEXT, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (hash)
);
CREATE TABLE rag_tallies (
	id TEXT NOT NULL, 
	team_id TEXT NOT NULL, 
	visibility TEXT, 
	channel_id TEXT, 
	label TEXT NOT NULL, 
	value TEXT NOT NULL, 
	documents BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "rag_tallies" VALUES('2335de2381c3d46f72d929f7ba2728b5d76cb3a55971f4afadace17b2908e741','orchard','public',NULL,'outcome','Indexed',2);
INSERT INTO "rag_tallies" VALUES('2eea9fd8d8d25001d02bd5338ab683dd369a9f593433e554bb2668de5b9f20f2','orchard','public',NULL,'doc_type','media',1);
INSERT INTO "rag_tallies" VALUES('ae0af4c39433341b93b3854e23599bcc2a114853bee40393bda4905721e0fb24','orchard','public',NULL,'outcome','Deleted',1);
INSERT INTO "rag_tallies" VALUES('9af4d1907cfc98db27780e49d88c10fd97a4eae4872c41dab9daf5564c5bc614','orchard','public',NULL,'doc_type','doc',1);
INSERT INTO "rag_tallies" VALUES('3fd7833ea7b6f9e507175ddf015197fc7468f28a3cc8a8afd80d17513c3af959','orchard','team',NULL,'outcome','Indexed',1);
INSERT INTO "rag_tallies" VALUES('00b15346f9889e5a0cbd59f2106dd6ab2dd4ea06d8ba290a752b54c3f6636b65','orchard','team',NULL,'doc_type','message',1);
INSERT INTO "rag_tallies" VALUES('bc89d387d3c02a0d3a8b519ed8e21f9550697af3bd657173fa75e069b7b0a5fc','orchard','team',NULL,'tags','chat',1);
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
	name TEXT, 
	PRIMARY KEY (id)
);
CREATE TABLE rag_users (
	team_id TEXT NOT NULL, 
	user_id TEXT NOT NULL, 
	statements JSON NOT NULL, 
	name TEXT, 
	full_name TEXT, 
	email TEXT, 
	guest BOOLEAN, 
	active BOOLEAN, 
	words TEXT NOT NULL, 
	PRIMARY KEY (team_id, user_id)
);
INSERT INTO "rag_users" VALUES('orchard','ada','{"name":["01017724420000000000000000000000000000000000000000000000000000000000000000000","Ada",null]}','Ada',NULL,NULL,NULL,NULL,' ada');
CREATE TABLE rag_vectors (
	text_hash TEXT NOT NULL, 
	model TEXT NOT NULL, 
	stored_at BIGINT NOT NULL, 
	vector BLOB NOT NULL, 
	PRIMARY KEY (text_hash, model)
);
INSERT INTO "rag_vectors" VALUES(X'552B49DCB23B4558021DF8FDA10272DE45986BCE69DD80283FC0B2A2FA57C209',X'00000000000000000000000066616B652D342D34',1798719947658155,X'283B530F530F2937');
INSERT INTO "rag_vectors" VALUES(X'16367AACB67A4A017C8DA8AB95682CCB390863780F7114DDA0A0E0C55644C7C4',X'00000000000000000000000066616B652D342D34',1798719949053115,X'1814003C18141814');
INSERT INTO "rag_vectors" VALUES(X'CCC0E8DA6B80E08E80D75A89AFE11E8F2D5CD0F29A10F782104CA5F2648E8903',X'00000000000000000000000066616B652D342D34',1798719949053212,X'181418141814003C');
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
INSERT INTO "rag_versions" VALUES(X'CE41E6796573EC4362890A09925712745BB2D2D59767B12073903FA77D18E54A',X'CB835C9C086929709F8A2381246D464477E88C334A48528BB765CC7F38983173','media.2026-12-31.000',1798719941697755,'orchard',0,NULL,'28733b8c1d48f0848635141a4f7b18a2ea12c84c27bbfd9d6b75bea05a424408',NULL,'{"key":["orchard","media","a.txt"],"receipt":1798719941714302,"event_type":"ingest.object.seen","effect":"create","arrived_at":1798719941697755,"position":0,"via":"scan","visibility":"public","media":{"id":"a.txt","disk":"default","key":"orchard/a.txt","content_type":null,"owner_type":null,"owner_id":null,"collection":null,"tenant_ref":"orchard","size":11},"etag":"11-1798719941553485725/1798719941553485725"}',NULL);
INSERT INTO "rag_versions" VALUES(X'FED556861AC63828009E0770C408C2A5BFB57246BD9B9803FC39BBED3C6D231C',X'A68CA6C56CF57E1418B87487AAF25215E475BF98514B5DFA9006EAAC92349676','events.2026-12-31.000',1772442000000000,'orchard',0,NULL,NULL,NULL,'{"key":["orchard","doc","d"],"receipt":1798719948597676,"event_type":"doc.upsert","effect":"create","arrived_at":1798719948597219,"position":4}',NULL);
INSERT INTO "rag_versions" VALUES(X'FED556861AC63828009E0770C408C2A5BFB57246BD9B9803FC39BBED3C6D231C',X'67879B2DCCAC6491CCB7DECA80128F575E5BF7F355A44CE06084D4721D4A204F','events.2026-12-31.000',1772442001000000,'orchard',0,NULL,NULL,NULL,'{"key":["orchard","doc","d"],"receipt":1798719948597677,"event_type":"doc.upsert","effect":"create","arrived_at":1798719948597219,"position":5}',NULL);
INSERT INTO "rag_versions" VALUES(X'B882B08AC5041A3BB33B213C33EE6FAC8441A7147AFDE6F5339B360A69EAFD57',X'E5A7781B344FA8F2C6BDF9EEC8D899D921BFF50D6240B6E967340EC9FE6BC3C0','events.2026-12-31.000',1772442000000000,'orchard',0,NULL,NULL,NULL,'{"key":["orchard","doc","gone"],"receipt":1798719948597678,"event_type":"doc.upsert","effect":"create","arrived_at":1798719948597219,"position":6}',NULL);
INSERT INTO "rag_versions" VALUES(X'B882B08AC5041A3BB33B213C33EE6FAC8441A7147AFDE6F5339B360A69EAFD57',X'F9CBF4832090D5BA3E466B903921C4CD473B332CF0938DAB0ED8752B53EB45F4','events.2026-12-31.000',1772442002000000,'orchard',0,NULL,NULL,NULL,'{"key":["orchard","doc","gone"],"receipt":1798719948597679,"event_type":"doc.deleted","effect":"delete","arrived_at":1798719948597219,"position":7}',NULL);
INSERT INTO "rag_versions" VALUES(X'0DECB6B9284B77EE003F6B464B1AEF139D6A02EC5932D9E20A23B967A82540A7',X'39062B17A164BD3CD097AC813A83A3A353E8BD3EF3B14E5F644829E920F4A545','events.2026-12-31.000',1772442000000000,'orchard',0,NULL,NULL,NULL,'{"key":["orchard","message","m"],"receipt":1798719948597681,"event_type":"message.created","effect":"create","arrived_at":1798719948597219,"position":9,"visibility":"team"}',NULL);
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
CREATE INDEX ix_rag_events_disposition ON rag_events (disposition);
CREATE INDEX ix_rag_events_document ON rag_events (document) WHERE document IS NOT NULL;
CREATE INDEX ix_rag_events_event_id ON rag_events (event_id) WHERE event_id IS NOT NULL;
CREATE INDEX ix_rag_events_access ON rag_events (receipt) WHERE event_type IN ('user.updated', 'channel.created', 'channel.updated', 'channel.deleted', 'channel.member.added', 'channel.member.removed', 'chat.user.updated', 'chat.channel.created', 'chat.channel.updated', 'chat.channel.deleted', 'chat.channel.member.added', 'chat.channel.member.removed');
CREATE INDEX ix_rag_events_digest ON rag_events (digest);
CREATE INDEX ix_rag_versions_parent ON rag_versions (parent) WHERE parent IS NOT NULL;
CREATE INDEX ix_rag_versions_channel_id ON rag_versions (channel_id, team_id) WHERE channel_id IS NOT NULL;
CREATE INDEX ix_rag_versions_occurred_at ON rag_versions (occurred_at);
CREATE INDEX ix_rag_versions_object ON rag_versions (object) WHERE object IS NOT NULL;
CREATE INDEX ix_rag_versions_partition ON rag_versions (partition);
CREATE INDEX ix_rag_named_files ON rag_named_files (file);
CREATE INDEX ix_rag_channels_relabelling ON rag_channels (team_id, relabelling) WHERE relabelling = 1;
CREATE INDEX ix_rag_users_email ON rag_users (email);
CREATE INDEX ix_rag_documents_outcome ON rag_documents (outcome);
CREATE INDEX ix_rag_documents_team ON rag_documents (team_id, position);
CREATE INDEX ix_rag_documents_conversation ON rag_documents (conversation, turn) WHERE conversation IS NOT NULL;
CREATE INDEX ix_rag_documents_time ON rag_documents (team_id, turn);
CREATE INDEX ix_rag_documents_answers ON rag_documents (answers, turn) WHERE answers IS NOT NULL;
CREATE INDEX ix_rag_documents_source ON rag_documents (source_id);
CREATE INDEX ix_rag_documents_partition ON rag_documents (partition);
CREATE INDEX ix_rag_tallies_team ON rag_tallies (team_id, label);
CREATE INDEX ix_rag_work_turns ON rag_work (target, queue, team_id, position);
CREATE INDEX ix_rag_work_lease ON rag_work (lease, target, position, document) WHERE lease IS NOT NULL;
CREATE INDEX ix_rag_tokens_hash ON rag_tokens (hash);
COMMIT;
