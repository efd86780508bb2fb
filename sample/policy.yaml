groups:
  family: [kordi:amara]
  friends: [kordi:pedro, kordi:mei]
  colleagues: [slack:U042]

can-see:
  family:
    profile: full
    family: full
    health: full
    work: rough
  friends:
    profile: full
    profile/address: rough
    profile/birthday: rough
    work: rough
    work/salary: no
  colleagues:
    profile/languages: full
    work: full
    work/salary: no
