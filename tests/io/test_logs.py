from uwbkit.io.logs import read_anchors


def test_anchors_keep_their_uncertainty(tmp_path):
    path = tmp_path / "anchors.csv"
    path.write_text("anchor,x_m,y_m,note,SD x (m),sd_y_m\nA,1,2,door,0.1,0.2\n")
    expected = {"anchor": "A", "x_m": 1, "y_m": 2, "sd_x_m": 0.1, "sd_y_m": 0.2}
    assert read_anchors(path).to_dict("records") == [expected]
