"""Text reads the same in each encoding that people's editors save."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from residual_rl import UserError
from residual_rl.models.loading import load_model
from residual_rl.storage.files import read_text

URDF = """<?xml version="1.0"{declaration}?>
<robot name="r"><link name="base"/>
  <link name="arm"><inertial><origin xyz="0.2 0 0"/><mass value="1"/>
    <inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="{name}" type="revolute"><parent link="base"/><child link="arm"/><axis xyz="0 0 1"/>
    <limit lower="-1" upper="1" effort="30" velocity="1"/></joint>
</robot>"""
MJCF = """<?xml version="1.0"{declaration}?>
<mujoco><worldbody><body name="arm"><joint name="{name}" range="-60 60"/>
  <geom size="0.1" pos="0.2 0 0"/></body></worldbody></mujoco>"""
WORDS = ["gain", "°", "[°]", "(µm)", "Länge", "épaule", "Größe", "m²", "±", "€", "1,5", "\xa0"]


@pytest.mark.parametrize(
    ("name", "saved", "declared"),
    [
        ("плечо", "cp1251", "windows-1251"),
        ("ось", "koi8_r", "KOI8-R"),
        ("関節", "shift_jis", "Shift_JIS"),
        ("плечо", "utf-8-sig", "UTF-8"),
        ("плечо", "utf-16", "UTF-16"),
        ("плечо", "utf-16", "UTF-8"),
        ("épaule", "cp1252", "windows-1252"),
        ("épaule", "cp1252", None),
        ("épaule", "cp1252", "UTF-8"),
    ],
)
@pytest.mark.parametrize("model", [URDF, MJCF], ids=["urdf", "mjcf"])
def test_a_joint_keeps_its_name(tmp_path, model, name, saved, declared):
    declaration = f' encoding="{declared}"' if declared else ""
    (tmp_path / "a.xml").write_bytes(model.format(name=name, declaration=declaration).encode(saved))
    assert [joint.name for joint in load_model(tmp_path / "a.xml").spec.joints] == [name]


def test_an_unknown_encoding_and_a_file_that_is_no_text_are_refused(tmp_path):
    path = tmp_path / "a.urdf"
    path.write_text(URDF.format(name="a", declaration=' encoding="ANSI"'))
    with pytest.raises(UserError, match="declares the unknown encoding ANSI"):
        load_model(path)
    path.write_bytes(bytes(range(256)))
    with pytest.raises(UserError, match=r"a\.urdf is not text"):
        load_model(path)


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from(WORDS), max_size=8),
    st.sampled_from([";", ", ", "\t", "\n"]),
    st.sampled_from([0, 1, 300]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_table_comes_back_as_it_was_written(tmp_path_factory, words, separator, rows, encoding):
    text = separator.join(words) + "\n" + "0.5;-1.25e-3;7\n" * rows
    path = tmp_path_factory.getbasetemp() / "encoded.csv"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(path) == text
