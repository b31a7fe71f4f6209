import pytest

from airflow_provider_edu import File
from airflow_provider_edu.core import read

SHAPES = [
    ("access_excel_damaged.csv", {}, 4, 173),
    ("ap_repeated_filler.csv", {}, 6, 244),
    ("beacon_2024_25.csv", {}, 14, 120),
    ("beacon_2025_26.csv", {}, 11, 107),
    ("cogat_fixed_width_bom.txt", {"layout": "cogat_layout.csv"}, 5, 242),
    ("cogat_layout.csv", {}, 242, 3),
    ("edfi_padded_values.csv", {}, 10, 14),
    ("edfi_student_ed_org.jsonl", {}, 4, 3),
    ("edfi_tab_delimited.txt", {}, 10, 14),
    ("fastbridge_duplicate_headers.csv", {}, 5, 316),
    ("map_growth_short_row.csv", {"pad_short_rows": True}, 7, 143),
    ("myigdis_long_headers.csv", {}, 16, 922),
    ("nj_enrollment_2020.zip", {"sheet": "State"}, 1, 18),
    ("nj_enrollment_2020.zip", {"sheet": "District"}, 2, 42),
    ("nj_enrollment_2020.zip", {"sheet": "School"}, 2, 44),
    ("nj_nces_crosswalk.csv", {}, 3108, 6),
    ("nj_njsla_ela04_2025.xlsx", {"skip_footer": 2}, 5, 17),
    ("nj_spending_2025.zip", {}, 9, 13),
    ("sc_ready_2135_columns.csv", {}, 5, 2135),
    ("sds_roster_roles.csv", {}, 7, 8),
    ("spectrum_newlines_crlf.csv", {}, 3, 3),
    ("spectrum_quotes_and_newlines.csv", {}, 2, 2),
    ("spectrum_utf8.csv", {}, 2, 3),
    ("staar_2023_fixed_width.txt", {"layout": "staar_2023_layout.csv"}, 10, 374),
    ("staar_2023_layout.csv", {}, 374, 4),
    ("staar_interim_bom.csv", {}, 5, 85),
    ("tx_kea_three_header_rows.csv", {}, 6, 70),
]


@pytest.fixture
def sample(samples):
    def read_sample(name, raw=False, layout=None, **options):
        file = File(samples / name, layout=layout and samples / layout, **options)
        return read(file, raw=raw, normalize_sep=None).read_all()

    return read_sample


@pytest.mark.parametrize(("name", "options", "rows", "columns"), SHAPES, ids=[shape[0] for shape in SHAPES])
def test_rows_and_columns(sample, name, options, rows, columns):
    # One file ends each line in a separator. That last column has no name and no value, so a table omits it.
    spare = name == "staar_interim_bom.csv"

    assert sample(name, raw=True, **options).shape == (rows, columns)
    assert sample(name, **options).shape == (rows, columns - spare)


def test_values(sample):
    staar = sample("staar_2023_fixed_width.txt", layout="staar_2023_layout.csv").to_pylist()[0]

    assert list(staar.values())[:3] == ["0523", "03", 99]
    assert set(sample("cogat_fixed_width_bom.txt", layout="cogat_layout.csv")["test"].to_pylist()) == {
        "COGAT"
    }
    assert sample("edfi_padded_values.csv") == sample("edfi_tab_delimited.txt")
    assert sample("nj_njsla_ela04_2025.xlsx", skip_footer=2)["district_code"][0].as_py() == "0010"
    assert sample("spectrum_newlines_crlf.csv")["a"][1].as_py() == "Once upon \r\na time"
