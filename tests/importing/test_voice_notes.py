"""A voice note in an export answers with its words."""

import pytest

from tests.support.exports import chat, posted, write_folder
from tests.support.recordings import recording, speech_endpoint, spoken


@pytest.mark.slow
def test_a_telegram_voice_note_has_its_message_s_author_access_and_place(commands, tmp_path):
    voice = {"file": "voice_messages/audio_1.ogg", "media_type": "voice_message", "mime_type": "audio/ogg"}
    talk = posted(1, "Is the press mended?"), posted(2, "", (2, "Bo"), reply_to_message_id=1, **voice)
    files = {
        "result.json": chat(7, "private_supergroup", *talk),
        voice["file"]: recording(spoken("Mended."), kind="ogg"),
    }
    with speech_endpoint() as (url, _):
        commands.home = commands.home.reopened(speech_url=url, speech_model="whisper-1", speech_non_public=True)
        commands.run("import", "telegram", write_folder(tmp_path / "export", files))
    note = commands.messages()["7:2:file"]
    assert (note.text, note.author_name, note.visibility) == ("The press is mended.", "Bo", "channel-members")
    assert (note.message_id, note.reply_to) == ("7:2", "7:1")
    commands.home.close()
