"""The words by which exports name their columns, in the languages that they most often come in."""

import re
import unicodedata

from hss_assets.measurements.model.carriers import known_carrier


def _any(words: str) -> re.Pattern[str]:
    """A star lets a word go on, and an underscore joins two."""
    either = "|".join(words.split()).replace("*", r"\w*").replace("_", " ")
    return re.compile(rf"\b(?:{either})\b")


START = _any("start* from begin* van von ab debut du desde inicio inizio dal fra fran alku*")
END = _any("end ends ending ended to until till tot bis ende eind* fin au hasta fine al fim slut* til loppu*")
TIME = _any(
    "time* date* dt ts epoch unix datum zeit* tijd* period* month* monat maand mois day tag fecha data"
)
NOT_OF_READING = _any("invoice* issued due paid modified created updated posted rechnung* factu* bill_date")
YEAR, MONTH = _any("year jahr jaar annee ano anno"), _any("month monat maand mois mes mese")
SLOT = _any("hour* hr he period* interval* slot stunde uur heure hora ora sp hh")
EXPORT = _any(
    "export* inject* return* feed_in feedin fed received einspeis* eingespeist teruglever* terug injecao "
    "immess* vertid* sold sent_out to_grid out ausspeis*"
)
GENERATION = _any(
    "produc* produk* prodott* generat* erzeug* opwek* opgewekt yield ertrag solar pv photovolt* "
    "fotovolt* wind "
    "hydro* wasserkraft"
)
IMPORT = _any(
    "import* consum* consom* offtake afname *verbrauch *verbruik *bezug usage used delivered levering "
    "preliev* "
    "prelevat* soutir* forbruk* forbrug* load from_grid bought purchased"
)
INVERTER = _any("inverter wechselrichter omvormer onduleur sunny solar* pv")
TARIFF = _any(
    "t_[1-4] tari* rate day night peak offpeak shoulder ht nt hp hc dag nacht tag dal piek low high normal "
    "laag hoog f_[1-3] p_[1-6] register [12]"
)
PHASE = _any("phase* phs l_[123] [abc]$")
TOTAL = _any("total* tot sum summe gesamt* totaal")
NO_AMOUNT = _any(
    "max* min minimum peak_demand demand_charge price* unit_rate prix *preis *prijs per reactive blind* "
    "apparent kvar* factor calorific cv opening co_2 carbon days "
    "residual* net"
)
OTHER_TIME = _any(
    "previous prev prior last_year* last_yr last_month* year_ago ly ytd year_to_date same_period vorjahr* "
    "vormonat* vorig* precedent* anterior forecast* budget target"
)
USED = _any("consum* consom* *verbrauch *verbruik usage used forbruk* forbrug*")
GAS_ONLY = _any("mprn* calorific cv brennwert zustandszahl calorische")
ELECTRICITY_ONLY = _any("mpan* nmi kvar* kva")
NO_COST = _any(
    "rate rates price* tariff$ per pro unit_cost prix *preis *prijs precio prezzo balance saldo paid "
    "payment* deposit abschlag* voorschot* outstanding arrears brought_forward"
)
NET = _any("net netto nett subtotal sub_total ex exc excl* before_tax before_vat zzgl ht")
GROSS = _any("gross brutto bruto inc incl* inkl* ttc")
TAX = _any("vat tax* gst mwst mw_st ust u_st *steuer btw tva iva moms")
COST_PARTS = {
    "standing": _any("standing fixed daily supply_charge grundgebuhr vastrecht abonnement"),
    "network": _any("network distribution delivery netz*"),
    "capacity": _any("capacity demand availability"),
    "levy": _any("levy levies ccl"),
    "offpeak": _any("off_peak offpeak"),
    "peak": _any("peak"),
    "day": _any("day"),
    "night": _any("night nacht"),
    "energy": _any("energy usage consumption commodity unit units"),
}
"""By their names in a measure, such as `cost_standing`."""
READING = _any("reading* read index* stand *stand register* counter cumulat* lifetime odometer")
COST = _any("cost* charge* amount* spend kosten betrag bedrag cout montant importe importo")
CELSIUS, FAHRENHEIT = _any("celsius c degc"), _any("fahrenheit f degf")
TEMPERATURE = _any("temp* celsius fahrenheit degc degf deg oat")
VALUE = _any("value* wert waarde valeur valor* quantity qty menge volume energ* power leistung")
METER_IDS = (
    _any(
        "mpan* mprn* mpr mpxn ean* nmi pod cups prm pdl icp esiid malo* zahlpunkt* metering_point usage_point"
    ),
    _any(
        "meter meterid zahler zahlernummer meternummer compteur contador contatore serial* msn device "
        "sensor entity"
    ),
)
NO_ID = _any("type* art status typ unit* read* reading* quality")
NAMES = _any("name site building location property gebaude gebouw account channel id")
BUILDING = _any("building site property location premises gebaude gebouw liegenschaft")


_ENDINGS = "(verbrauch|verbruik|zähler|meter|bezug|(ab)?rechnung|lieferung|kosten|factuur|nota|rekening)$"


def words_of(text: str) -> str:
    """In lower case without accents, and apart: `TotWhOut` is `tot wh out`."""
    text = re.sub(r"(?<=[a-z])(?<!\bk)(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", text.replace("°", " deg "))
    bare = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", bare))


def direction_in(text: str) -> tuple[str, str] | None:
    """With the word that says so."""
    words = words_of(text)
    kinds = (("export", EXPORT), ("import", IMPORT), ("generation", GENERATION))
    return next(((name, found[0]) for name, pattern in kinds if (found := pattern.search(words))), None)


def carrier_in(text: str) -> str | None:
    """`Power` is a quantity here, and `heating` a purpose."""
    words = [
        word for word in re.findall(r"[^\W\d_]+", text.casefold()) if word not in ("power", "heating", "ng")
    ]
    pairs = [" ".join(words[at : at + 2]) for at in range(len(words) - 1)]
    stems = [re.sub(_ENDINGS, "", word) for word in words]
    return next(filter(None, map(known_carrier, (*pairs, *stems))), None)
